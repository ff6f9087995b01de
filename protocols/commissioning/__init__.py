"""Procedures that check a rig, and measure what calibration and the simulator's twin need."""
