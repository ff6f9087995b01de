"""Figures of sniffs and glomerular responses."""
