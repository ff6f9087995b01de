"""The simulated camera. Like a real one, it tells neither a frame's index nor its time."""

from typing import Any

from numpy.typing import NDArray

from rigctl.config.parts import CameraConfig
from rigctl.devices.interfaces import Camera

from ..client import Remote


class SimulatedCamera(Camera[CameraConfig]):
    def connect(self) -> None:
        sim_wire: Any = self.wire  # the one that chose this class
        self._remote = Remote(sim_wire.address)
        self.frames()  # those that an earlier client left

    def frames(self) -> NDArray[Any]:
        frames: NDArray[Any] = self._remote("frames")
        return frames

    def close(self) -> None:
        self._remote.close()
