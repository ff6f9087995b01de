"""Reads a PID trace: how much odor it shows, and whether that is what was expected."""
