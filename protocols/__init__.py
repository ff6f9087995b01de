"""The stimulus protocols that come with rigctl."""

from .habituation import Habituation
from .odor_panel import OdorPanel
from .plume import Plume
from .staircase import Staircase
from .triangles import Triangles
from .white_noise import WhiteNoise

__all__ = ["Habituation", "OdorPanel", "Plume", "Staircase", "Triangles", "WhiteNoise"]
