"""Drivers for real devices. Each has been checked against an emulator only."""
