"""Spikes and their waveforms, ready to draw. It runs in the helper process, so there is no Qt."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rigctl.analysis import spikes
from rigctl.core.arrays import Array, envelope
from rigctl.errors import InputError
from rigctl.model.settings.neurons import SpikeSettings
from rigctl.model.units import units_of

from .reading import Page, opened

TAIL_S = 0.5
_HALF_SPIKE_S, _PAGE_S = 0.002, 30


@dataclass(frozen=True)
class Spikes:
    trace: tuple[Array, Array]
    """Times, and the filtered voltage."""
    times_s: Array
    labels: Array
    waveforms: Array
    waveform_times_s: Array
    duration_s: float
    noise_sd: float = np.nan

    @property
    def peaks(self) -> Array:
        return self.waveforms[:, self.waveforms.shape[1] // 2]


@dataclass(frozen=True)
class Stored:
    """Times run from `offset_s`, in the session's own time."""

    spikes: Spikes
    electrode: str
    electrodes: list[str]
    unit: str
    caption: str
    n_pages: int
    offset_s: float


def unit_name(electrode: str, label: str) -> str:
    return units_of(electrode)[spikes.UNITS.index(label)]


def live(voltage: Array, rate_hz: float, settings: SpikeSettings) -> Spikes:
    """Times run up to 0. The trace holds only the end."""
    found = spikes.sort(voltage, rate_hz=rate_hz, **settings.model_dump(exclude={"jump_factor"}))
    tail = spikes.band_pass(voltage[-round(2 * TAIL_S * rate_hz) :], rate_hz=rate_hz)
    tail = tail[-round(TAIL_S * rate_hz) :]
    times, values = envelope(tail, rate_hz, 500)
    duration_s = len(voltage) / rate_hz
    return Spikes(
        (times - len(tail) / rate_hz, values),
        found.times_s - duration_s,
        found.labels,
        found.waveforms,
        found.waveform_times_s,
        duration_s,
        found.noise_sd,
    )


def stored(path: Path, trial: int | None, page: int, electrode: str) -> Stored:
    session = opened(path)
    names = [name for name, channel in session.channels.items() if channel.kind == "electrode"]
    if not names:
        raise InputError("This session has no electrode's voltage.")
    name, window = (
        electrode if electrode in names else names[0],
        Page.of(session, trial, page, _PAGE_S),
    )
    rate_hz = session.rate_hz(name)
    filtered = spikes.band_pass(np.nan_to_num(window.signal(name)), rate_hz=rate_hz)
    arrays = session.spike_arrays(window.segment)
    found = {label: window.own(arrays.get(unit_name(name, label))) for label in spikes.UNITS}
    times_s = np.concatenate(list(found.values()))
    lags = np.arange(-round(_HALF_SPIKE_S * rate_hz), round(_HALF_SPIKE_S * rate_hz) + 1)
    samples = np.round((times_s - window.from_s) * rate_hz).astype(int)
    waveforms = filtered.take(samples[:, None] + lags, mode="clip")
    labels = np.repeat(list(found), [len(times) for times in found.values()])
    trace = window.thinned(filtered, rate_hz, 100_000)
    shown = Spikes(trace, times_s, labels, waveforms, lags / rate_hz, len(filtered) / rate_hz)
    unit = session.channels[name].unit
    return Stored(shown, name, names, unit, window.caption, window.n_pages, window.offset_s)
