"""Writes a session as NWB, and restores a session from such a file."""
