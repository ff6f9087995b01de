"""Models how a device answers a command, and finds the command that gives a waveform."""
