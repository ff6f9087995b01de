"""Keeps the dose right through a run, by the rules in docs/dose.md."""
