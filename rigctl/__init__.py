"""Run an olfaction rig, and analyse the recording while it is made."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import (
        analyze,
        check,
        connect,
        doctor,
        import_files,
        init,
        make_safe,
        open_session,
        replay,
        run,
        verify,
    )
    from .config.files import load_protocol, load_rig
    from .config.rig import Rig
    from .errors import RigctlError
    from .model.protocol import Phase, Protocol, Trial
    from .storage.session import Session

__all__ = [
    "Phase",
    "Protocol",
    "Rig",
    "RigctlError",
    "Session",
    "Trial",
    "analyze",
    "check",
    "connect",
    "doctor",
    "import_files",
    "init",
    "load_protocol",
    "load_rig",
    "make_safe",
    "open_session",
    "replay",
    "run",
    "verify",
]

_HOMES = {
    "Phase": "model.protocol",
    "Protocol": "model.protocol",
    "Trial": "model.protocol",
    "Rig": "config.rig",
    "RigctlError": "errors",
    "Session": "storage.session",
    "load_protocol": "config.files",
    "load_rig": "config.files",
}
_PACKAGES = ("analysis", "delivery", "drivers", "errors", "protocols", "storage")


def __getattr__(name: str) -> Any:
    # Everything loads late, so that `rigctl --help` and the workers start quickly.
    if name in __all__:
        return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("rigctl")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
