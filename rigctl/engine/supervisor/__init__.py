"""What runs in the user's own process: it starts the workers, and hands out the trials."""
