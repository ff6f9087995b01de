"""Run an olfaction rig, and analyse the recording while it is made."""

import lazy_loader

# Everything loads late, so that `rigctl --help` and the workers start quickly.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name in ("drivers", "protocols"):
        return import_module(f"{__name__}.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("rigctl")
    return _load(name)
