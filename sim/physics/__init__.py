"""The odor path, from the flow controllers to the PID."""
