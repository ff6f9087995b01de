"""The stimulus protocols that come with rigctl."""

from .odor_panel import OdorPanel
from .staircase import Staircase
from .triangles import Triangles
from .white_noise import WhiteNoise

__all__ = ["OdorPanel", "Staircase", "Triangles", "WhiteNoise"]
