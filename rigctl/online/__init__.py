"""Feeds the estimators from streams. Live, replay and offline analysis all run this code."""
