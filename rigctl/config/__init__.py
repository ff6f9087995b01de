"""Rig and protocol files, and the registry of plug-ins."""
