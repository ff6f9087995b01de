"""The analyses that follow a recording. Live, replay and offline analysis all run this code."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
