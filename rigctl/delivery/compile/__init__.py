"""Turns a protocol's trials into command rows, with the rig's nominal flows."""
