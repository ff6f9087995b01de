"""What rigctl tells the experimenter while the rig runs."""

from enum import StrEnum
from typing import Self

from .base import storable


class AlarmCode(StrEnum):
    FAULT = "fault"  # rigctl has stopped the run, or the whole rig
    BAD_TRIAL = "bad-trial"
    CAUTION = "caution"  # known before the run, such as a stale calibration
    INTERLOCK = "interlock"
    DEVICE = "device"  # it did not connect, or did not answer
    FLOW = "flow"
    CLIPPED = "clipped"
    FLAT = "flat"
    NO_BREATHING = "no-breathing"
    SNIFF_POLARITY = "sniff-polarity"
    CAMERA = "camera"
    SPIKE_SOURCE = "spike-source"
    DIM_LAMP = "dim-lamp"
    MISSED_WAVEFORM = "missed-waveform"
    ODOR_IN_BLANK = "odor-in-blank"
    ODOR_UNCHECKED = "odor-unchecked"
    SESSION_MOVED = "session-moved"
    RESULTS = "results"  # an analysis has found something wrong, such as a swapped vial
    RESULTS_LATE = "results-late"
    ANALYSIS_RESTARTED = "analysis-restarted"
    ANALYSIS_GIVEN_UP = "analysis-given-up"


class Alarm(str):
    """A sentence for the experimenter, with a code and a device for programs.

    Attributes
    ----------
    code : AlarmCode
        What kind of trouble it is.
    device : str or None
        The device's place in the rig file, such as "flow.odor", if one is to blame.
    """

    code: AlarmCode
    device: str | None

    def __new__(cls, code: AlarmCode, text: str, device: str | None = None) -> Self:
        alarm = super().__new__(cls, storable(text))
        alarm.code, alarm.device = code, device
        return alarm

    def __reduce__(self) -> tuple[type[Self], tuple[AlarmCode, str, str | None]]:
        return type(self), (self.code, str(self), self.device)

    def __repr__(self) -> str:
        return f"Alarm({self.code.value!r}, {str(self)!r}, device={self.device!r})"
