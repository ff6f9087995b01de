"""The process that owns the devices. Nothing may block it."""
