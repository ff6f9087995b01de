"""The [simulation] table of a rig file."""
