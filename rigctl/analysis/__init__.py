"""Arrays in, arrays out. Times are in seconds, and lags run from 0 upwards."""

import pkgutil

import lazy_loader

# Late, because SciPy takes most of a second to import.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submodules=[module.name for module in pkgutil.iter_modules(__path__)]
)
