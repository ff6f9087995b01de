"""Keeps BLAS on one thread: on matrices this small, more cost more than they save."""

from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_thread() -> Any:
    return _libraries().limit(limits=1)


@cache
def _libraries() -> Any:
    return ThreadpoolController()
