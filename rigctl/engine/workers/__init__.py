"""The other processes: the writer, the analysis, a replay's source, and the rescue."""
