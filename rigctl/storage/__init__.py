"""The zarr session: writing it, and reading it."""

from .stream import StreamWriter

__all__ = ["StreamWriter"]
