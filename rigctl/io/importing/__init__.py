"""Makes sessions from recordings that other software wrote."""
