"""Sniffs, ROI traces, latencies and primacy sets, as the frames arrive."""
