"""The process that holds the emulated rig, and what starts it."""
