"""Arrays in, arrays out. Times are in seconds, and lags run from 0 upwards."""

from importlib import import_module
from types import ModuleType

__all__ = ["glomeruli", "lnp", "rates", "rois", "sniff", "spikes"]


def __getattr__(name: str) -> ModuleType:
    # Late, because SciPy takes most of a second to import.
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(name)
