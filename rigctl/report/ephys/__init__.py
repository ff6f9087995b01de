"""Figures of spikes and LNP models."""
