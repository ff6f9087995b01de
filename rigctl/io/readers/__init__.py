"""Reads tables, arrays and movies, whatever they mean."""
