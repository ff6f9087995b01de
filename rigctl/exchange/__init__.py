"""Other formats: what a lab brings in."""
