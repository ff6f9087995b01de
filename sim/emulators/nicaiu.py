"""NI-DAQmx's C library, in Python, so that the real `nidaqmx` package runs on the emulated board.

Arguments arrive as ctypes would pass them, and are checked against the declared `argtypes`.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from rigctl.errors import DeviceError

from ..client import Remote
from ..tasks import BoardError

_DRIVER_VERSION = {0x1272: 24, 0x1923: 0, 0x2F22: 0}
_CHANNEL_TYPES = {"ai": 10100, "ao": 10102, "do": 10153, "co": 10132}
_ABILITIES = {0x631: "product", 0x231E: "ai", 0x231F: "ao", 0x2322: "do", 0x2325: "co"}
_ABILITIES |= {0x298D: "rate_hz", 0x2996: "clocked", 0x299B: "output_range_v"}
_ALLOW_REGENERATION, _CONTINUOUS, _BY_CHANNEL = 10097, 10123, 0
_HIGH, _CLEAR_EXPIRATION = 10192, 1


def install(remote: Remote) -> None:
    from nidaqmx._lib import DaqFunctionImporter, lib_importer

    lib_importer._windll = lib_importer._cdll = DaqFunctionImporter(_Library(_Api(remote)))
    lib_importer._encoding = "utf-8"


class _Function:
    def __init__(self, api: "_Api", body: Callable[..., int | None]) -> None:
        self._api, self._body = api, body
        self.argtypes: list[Any] | None = None

    def __call__(self, *args: Any) -> int:
        for position, (argtype, arg) in enumerate(zip(self.argtypes or (), args, strict=False)):
            try:
                argtype.from_param(arg)
            except TypeError as error:
                raise ctypes.ArgumentError(f"argument {position + 1}: {error}") from None
        try:
            return self._body(*args) or 0
        except BoardError as error:
            code, self._api.last_error = error.args
            return int(code)
        except DeviceError as error:
            self._api.last_error = str(error)
            return -88709


class _Library:
    def __init__(self, api: "_Api") -> None:
        for name in dir(api):
            if name[0].isupper():
                setattr(self, f"DAQmx{name}", _Function(api, getattr(api, name)))


class _Api:
    def __init__(self, remote: Remote) -> None:
        self._board = remote
        self.last_error = ""

    def GetExtendedErrorInfo(self, buffer: Any, size: int) -> None:
        buffer.value = self.last_error.encode()[: size - 1]

    def GetSystemInfoAttribute(self, attribute: int, out: Any, size: int = 0) -> int | None:
        if attribute in _DRIVER_VERSION:
            return _give(out, _DRIVER_VERSION[attribute])
        _expect(attribute, 0x193B)
        return _give_text(out, size, self._board("device_names"))

    def GetDeviceAttribute(self, device: str, attribute: int, out: Any, size: int = 0) -> int:
        _expect(attribute, *_ABILITIES)
        value = self._board("abilities")[_ABILITIES[attribute]]
        if isinstance(value, tuple):
            return _give_array(out, size, value)
        return _give_text(out, size, value) if isinstance(value, str) else _give(out, value)

    def GetPhysicalChanAttribute(self, path: str, attribute: int, out: Any) -> None:
        _expect(attribute, 0x2342, 0x29A8)
        if attribute == 0x2342:
            _give(out, self._board("terminal_modes", path))
        else:
            _give(out, self._board("abilities")["clocked"] and "/port0/" in path)

    def CreateCOPulseChanFreq(self, task: Any, path: str, name: str, *settings: Any) -> None:
        self._board("add_counter", task.value, path, *settings[-2:])

    def SetChanAttribute(self, task: Any, channel: str, attribute: int, value: bytes) -> None:
        _expect(attribute, 0x18E1)
        self._board("route", value.decode())

    def CfgImplicitTiming(self, task: Any, mode: int, samples: int) -> None:
        _expect(mode, _CONTINUOUS)

    def CreateTask(self, name: str, out: Any) -> None:
        _give(out, self._board("create_task"))

    def CreateWatchdogTimerTaskEx(self, device: str, name: str, out: Any, timeout_s: float) -> None:
        _give(out, self._board("create_watchdog", timeout_s))

    def CfgWatchdogDOExpirStates(self, task: Any, lines: str, states: Any, n: int) -> None:
        from nidaqmx.utils import unflatten_channel_string

        levels = zip(unflatten_channel_string(lines), (states == _HIGH).tolist(), strict=True)
        self._board("set_expiry_states", dict(levels))

    def ControlWatchdogTask(self, task: Any, action: int) -> None:
        self._board("clear_expiration" if action == _CLEAR_EXPIRATION else "reset_watchdog")

    def StartTask(self, task: Any) -> None:
        self._board("start", task.value)

    def StopTask(self, task: Any) -> None:
        self._board("stop", task.value)

    def ClearTask(self, task: Any) -> None:
        self._board("clear_task", task.value)

    def GetTaskAttribute(self, task: Any, attribute: int, out: Any, size: int) -> int | None:
        _expect(attribute, 0x1276, 0x1273)
        about = self._board("describe", task.value)
        text = about["name"] if attribute == 0x1276 else ", ".join(about["channels"])
        return _give_text(out, size, text)

    def CreateAIVoltageChan(
        self, task: Any, path: str, name: str, terminal: int, low: float, high: float, *units: Any
    ) -> None:
        self._board("add_channels", task.value, "ai", path, low, high)

    def CreateAOVoltageChan(
        self, task: Any, path: str, name: str, low: float, high: float, *units: Any
    ) -> None:
        self._board("add_channels", task.value, "ao", path, low, high)

    def CreateDOChan(self, task: Any, lines: str, name: str, grouping: int) -> None:
        self._board("add_channels", task.value, "do", lines, 0, 1)

    def GetChanAttribute(
        self, task: Any, channel: str, attribute: int, out: Any, size: int = 0
    ) -> int | None:
        _expect(attribute, 0x187F, 0x1930)
        about = self._board("describe", task.value)
        if attribute == 0x187F:
            return _give(out, _CHANNEL_TYPES[about["kind"]])
        return _give_array(out, size, about["scaling"][about["channels"].index(channel)])

    def CfgSampClkTiming(
        self, task: Any, source: str, rate_hz: float, edge: int, mode: int, samples: int
    ) -> None:
        _expect(mode, _CONTINUOUS)
        self._board("set_clock", task.value, source, rate_hz, samples)

    def CfgDigEdgeStartTrig(self, task: Any, source: str, edge: int) -> None:
        self._board("set_start_trigger", task.value, source)

    def GetTimingAttribute(self, task: Any, attribute: int, out: Any) -> None:
        _expect(attribute, 0x1344)
        _give(out, self._board("describe", task.value)["rate_hz"])

    def SetBufferAttribute(self, task: Any, attribute: int, value: Any) -> None:
        _expect(attribute, 0x186C, 0x186D)
        self._board("set_buffer", task.value, value.value)

    def SetWriteAttribute(self, task: Any, attribute: int, value: Any) -> None:
        _expect(attribute, 0x1453)
        self._board("set_regeneration", task.value, value.value == _ALLOW_REGENERATION)

    def GetWriteAttribute(self, task: Any, attribute: int, out: Any) -> None:
        _expect(attribute, 0x217E)
        _give(out, len(self._board("describe", task.value)["channels"]))

    def GetReadAttribute(self, task: Any, attribute: int, out: Any) -> None:
        _expect(attribute, 0x1223)
        _give(out, self._board("available", task.value))

    def ReadBinaryI16(
        self, task: Any, n: int, timeout_s: float, layout: int, array: Any, size: int, *out: Any
    ) -> None:
        _expect(layout, _BY_CHANNEL)
        counts = self._board("read", task.value, n, timeout_s)
        if counts.size > size:
            raise BoardError(-200229, "Buffer is too small to fit the data that was read.")
        array.reshape(-1)[: counts.size] = counts.reshape(-1)
        _give(out[0], n)

    def WriteAnalogF64(
        self, task: Any, n: int, start: Any, timeout_s: float, layout: int, array: Any, *out: Any
    ) -> None:
        _expect(layout, _BY_CHANNEL)
        self._board("write", task.value, array.reshape(-1, n), bool(start))
        _give(out[0], n)

    WriteDigitalU32 = WriteAnalogF64

    def WriteDigitalScalarU32(
        self, task: Any, start: Any, timeout_s: float, word: int, reserved: Any
    ) -> None:
        self._board("write", task.value, np.array([[word]], dtype=np.uint32), bool(start))

    def WriteDigitalLines(
        self, task: Any, n: int, start: Any, timeout_s: float, layout: int, array: Any, *out: Any
    ) -> None:
        _expect(n, 1)
        self._board("write_lines", task.value, array.reshape(-1).tolist(), bool(start))
        _give(out[0], n)


def _expect(value: int, *modelled: int) -> None:
    if value not in modelled:
        raise BoardError(-200197, f"The emulated board does not support the value {value:#x}.")


def _give(out: Any, value: float) -> int:
    out._obj.value = value
    return 0


def _give_array(pointer: Any, size: int, values: Any) -> int:
    if not size:
        return len(values)
    ctypes.memmove(pointer, np.array(values, np.float64).tobytes(), 8 * len(values))
    return 0


def _give_text(buffer: Any, size: int, text: str) -> int:
    """Asked with no room, C getters answer with the room that they need."""
    if not size:
        return len(text.encode()) + 1
    buffer.value = text.encode()
    return 0
