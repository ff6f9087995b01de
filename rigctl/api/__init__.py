"""What scripts call. The command line is a thin layer over the same functions."""
