"""Keeps BLAS on one thread: on matrices this small, more cost more than they save."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@contextmanager
def one_thread() -> Iterator[None]:
    with _libraries().limit(limits=1):
        yield


@cache
def _libraries() -> Any:
    # scipy brings a BLAS of its own, and only libraries that are loaded by now are found.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()
