"""Folders of rig and protocol files, which `rigctl init` copies."""

from pathlib import Path

FLY = Path(__file__).parent / "fly"
MOUSE = Path(__file__).parent / "mouse"
