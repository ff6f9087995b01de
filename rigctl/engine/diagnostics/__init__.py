"""Examines a rig: `rigctl doctor`, the self-test, and the health of each device."""
