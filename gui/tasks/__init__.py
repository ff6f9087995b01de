"""Runs slow work outside the window's thread."""
