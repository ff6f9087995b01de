"""Many sessions: what they cover, and their analysis together."""
