"""Writes a session as tidy tables, CSV or a MATLAB file."""
