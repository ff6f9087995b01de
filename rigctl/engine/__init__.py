"""The processes that run a rig or a replay, and the one engine that drives them."""
