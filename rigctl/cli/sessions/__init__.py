"""The commands that make, read or correct stored sessions."""
