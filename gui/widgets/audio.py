"""Plays an electrode, so that its spikes can be heard with eyes at the microscope."""

from typing import Any

import numpy as np

from rigctl.core.arrays import Array, robust_sd
from rigctl.engine.rings import Ring
from rigctl.errors import DeviceError

RATE_HZ = 44_100
_BUFFER_S, _CUSHION_S = 0.25, 0.06
_FULL_SCALE_SD = 30


class Sound:
    """A ring's new samples as 16-bit sound. Hum and drift go, and the noise sets the level."""

    def __init__(self, ring: Ring, column: int) -> None:
        self._ring, self._column, self._rate_hz = ring, column, ring.stream.rate_hz or 0
        self._window = max(3, round(0.002 * self._rate_hz)) | 1
        self._made = self._due()
        self._noise = 0.0

    def more(self) -> Array:
        stop = self._due()
        start, self._made = max(self._made, stop - round(_BUFFER_S * RATE_HZ)), stop
        at = np.arange(start, stop) * self._rate_hz / RATE_HZ
        first, last = (int(at[0]), int(at[-1]) + 1 + self._window) if len(at) else (0, 0)
        rows = self._ring.read(first, last)
        if rows is None or len(rows) <= self._window:
            return np.empty(0, np.int16)
        values, half = rows[:, self._column].astype(float), self._window // 2
        quick = (
            values[half:-half] - np.convolve(values, np.ones(self._window), "valid") / self._window
        )
        noise = max(robust_sd(quick), 1e-12)
        self._noise += (noise - self._noise) * (0.05 if self._noise else 1)
        sound = np.interp(at - first, np.arange(len(quick)), quick) / (_FULL_SCALE_SD * self._noise)
        samples: Array = (32767 * np.tanh(sound)).astype(np.int16)
        return samples

    def _due(self) -> int:
        return max(int((self._ring.head - self._window - 1) * RATE_HZ / self._rate_hz), 0)


def find_output() -> tuple[Any, Any]:
    """The sound card and our format. It is slow, so call it in a thread."""
    try:
        from PyQt5.QtMultimedia import QAudioDeviceInfo, QAudioFormat
    except ImportError as error:
        raise DeviceError(f"Sound needs a system library that is missing: {error}") from None
    wanted = QAudioFormat()
    wanted.setSampleRate(RATE_HZ)
    wanted.setChannelCount(1)
    wanted.setSampleSize(16)
    wanted.setCodec("audio/pcm")
    wanted.setSampleType(QAudioFormat.SampleType.SignedInt)
    device = QAudioDeviceInfo.defaultOutputDevice()
    if device.isNull() or not device.isFormatSupported(wanted):
        raise DeviceError("This computer has no sound output. Plug in a speaker, and try again.")
    return device, wanted


class Speaker:
    def __init__(self, device: Any, wanted: Any) -> None:
        from PyQt5.QtMultimedia import QAudioOutput

        self._output = QAudioOutput(device, wanted)
        self._output.setBufferSize(2 * round(_BUFFER_S * RATE_HZ))
        self._pipe: Any = self._output.start()

    def play(self, samples: Array) -> None:
        """What does not fit is dropped, so that the sound never lags."""
        free = self._output.bytesFree()
        if free >= self._output.bufferSize():  # it ran dry, and would again at once
            samples = np.pad(samples, (round(_CUSHION_S * RATE_HZ), 0))
        if self._pipe:
            self._pipe.write(samples[: free // 2].tobytes())

    def close(self) -> None:
        self._output.stop()
