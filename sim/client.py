"""A line to the emulated rig."""

import threading
from multiprocessing.connection import Client
from typing import Any

from rigctl.errors import DeviceError

from .tasks import BoardError

Address = tuple[Any, bytes, bool]
"""Where the rig listens, its key, and whether its time is stepped."""


class Remote:
    def __init__(self, address: Address) -> None:
        self._connection = Client(address[0], authkey=address[1])
        self._lock = threading.Lock()

    def __call__(self, name: str, *args: Any) -> Any:
        with self._lock:
            try:
                self._connection.send((name, *args))
                error, value = self._connection.recv()
            except (EOFError, OSError):
                raise DeviceError("the emulated rig has stopped.") from None
        if error:
            raise BoardError(*error)
        return value

    def close(self) -> None:
        self._connection.close()
