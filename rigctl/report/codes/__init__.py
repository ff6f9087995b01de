"""Figures of the navigation code and of the fly's hash."""
