"""Cameras: through Micro-Manager, or recorded by other software."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from rigctl.config.parts import CameraConfig, FrameShape
from rigctl.core.arrays import Array
from rigctl.devices.interfaces import Camera
from rigctl.errors import DeviceError, extra


class MicroManagerConfig(CameraConfig):
    shape_px: FrameShape
    configuration: str = Field(description="The Micro-Manager hardware configuration (.cfg).")
    properties: dict[str, str | float] = Field(
        default_factory=dict, description="The camera's own settings, such as its trigger mode."
    )
    exposure_s: float | None = Field(None, gt=0, description="Default: 80% of a frame's time.")
    buffer_mb: int = Field(1000, ge=1, description="Micro-Manager's own frame buffer.")


class MicroManagerCamera(Camera[MicroManagerConfig]):
    """It must take one frame for each trigger pulse. How to ask for that depends on the vendor."""

    Config = MicroManagerConfig

    def new_core(self) -> Any:
        if not Path(self.config.configuration).is_file():
            raise DeviceError(f"there is no configuration file {self.config.configuration}.")
        core = extra("pymmcore_plus", "camera").CMMCorePlus()
        core.loadSystemConfiguration(self.config.configuration)
        return core

    def connect(self) -> None:
        config = self.config
        try:
            self._core = core = self.new_core()
            if not (camera := core.getCameraDevice()):
                raise DeviceError(f"{config.configuration} names no camera.")
            for name, value in config.properties.items():
                core.setProperty(camera, name, value)
            core.setExposure(1000 * (config.exposure_s or 0.8 / config.rate_hz))
            shape = core.getImageHeight(), core.getImageWidth()
            if shape != config.shape_px or core.getBytesPerPixel() > 2:
                raise DeviceError(
                    f"it gives {shape[0]} x {shape[1]} frames of {8 * core.getBytesPerPixel()} "
                    f"bits. rigctl expects shape_px, {list(config.shape_px)}, and 8 or 16 bits."
                )
            core.setCircularBufferMemoryFootprint(config.buffer_mb)
            core.startContinuousSequenceAcquisition(0)
        except (RuntimeError, OSError, ValueError, KeyError) as error:
            raise DeviceError(f"Micro-Manager says: {error}") from error

    def frames(self) -> Array:
        core = self._core
        # An overflow overwrites the oldest frames, and raises nothing.
        if core.isBufferOverflowed():
            raise DeviceError("its buffer overflowed. Raise buffer_mb, or lower rate_hz.")
        frames = np.empty((core.getRemainingImageCount(), *self.config.shape_px), np.uint16)
        for frame in frames:
            frame[:] = core.popNextImage()
        return frames

    def describe(self) -> dict[str, Any]:
        return {
            "device": self._core.getCameraDevice(),
            "exposure_s": self._core.getExposure() / 1000,
        }

    def close(self) -> None:
        self._core.stopSequenceAcquisition()
        self._core.unloadAllDevices()


class ExternalCameraConfig(CameraConfig):
    shape_px: None = None


class ExternalCamera(Camera[ExternalCameraConfig]):
    """Other software keeps the movie. rigctl triggers it, and records when it exposed."""

    Config = ExternalCameraConfig

    def frames(self) -> Array:
        return np.empty((0, 0, 0), np.uint16)
