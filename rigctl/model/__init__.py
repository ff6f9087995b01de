"""Plain data: protocols, trials, streams, events and results."""
