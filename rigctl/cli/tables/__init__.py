"""The commands that analyse a lab's tables."""
