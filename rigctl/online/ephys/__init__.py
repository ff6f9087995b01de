"""Spikes, PSTHs and LNP models, as the voltage arrives."""
