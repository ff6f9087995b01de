"""A figure by which to judge the sorting of each electrode."""

from collections.abc import Iterator

import numpy as np

from rigctl.analysis.spikes import band_pass
from rigctl.analysis.spikes.peeling import around
from rigctl.core.arrays import envelope
from rigctl.model.units import units_of
from rigctl.report.items import Plot
from rigctl.report.style import BLUE, GREY, ORANGE, mosaic
from rigctl.storage.session import Session

_SHOWN_S, _ZOOM_S = 10, 0.25


def plots(session: Session) -> Iterator[Plot]:
    electrodes = [n for n, c in session.channels.items() if c.kind == "electrode"]
    for number, name in enumerate(electrodes):
        segment = max(session.segments, key=lambda each: each.duration_s)
        arrays, rate_hz = session.spike_arrays(segment), session.rate_hz(name)
        units = {unit: arrays[unit].whole for unit in units_of(name) if unit in arrays}
        if len(a_s := units.get(name, np.empty(0))) < 10:
            continue
        busiest_s = a_s[np.argmax(np.searchsorted(a_s, a_s + _ZOOM_S) - np.arange(len(a_s)))]
        start_s = max(busiest_s - 2, 0)
        voltage = segment.signal(name, start_s, min(start_s + _SHOWN_S, segment.duration_s))
        trace = band_pass(np.nan_to_num(voltage, nan=np.nanmedian(voltage)), rate_hz=rate_hz)
        figure, axes = mosaic("vvv;wsi", row_height=2.2)
        first = max(round((busiest_s - 0.1 - start_s) * rate_hz), 0)
        zoom_s, zoom = envelope(trace[first : first + round((_ZOOM_S + 0.1) * rate_hz)], rate_hz)
        axes["v"].plot(zoom_s := zoom_s + start_s + first / rate_hz, zoom, color=GREY, lw=0.5)
        half = round(0.003 * rate_hz)
        for (unit, times_s), colour in zip(units.items(), (BLUE, ORANGE), strict=False):
            at = np.rint((times_s - start_s) * rate_hz).astype(int)
            shown_s, at = times_s[inside := (at >= 0) & (at < len(trace))], at[inside]
            near = (shown_s >= zoom_s[0]) & (shown_s <= zoom_s[-1])
            axes["v"].plot(shown_s[near], trace[at[near]], ".", color=colour, label=unit)
            if len(waveforms := around(trace, at[:: 1 + len(at) // 40], half)):
                lags_ms = 1000 * np.arange(-half, half + 1) / rate_hz
                axes["w"].plot(lags_ms, waveforms.T, color=colour, lw=0.4, alpha=0.5)
            axes["s"].plot(shown_s, np.abs(trace[at]), ".", color=colour, ms=2)
            counts, edges = np.histogram(1000 * np.diff(times_s), np.arange(0, 30.5, 0.5))
            axes["i"].stairs(counts / len(times_s), edges, color=colour)
        scale = session.channels[name].unit
        axes["v"].set(xlabel="Time (s)", ylabel=f"Filtered ({scale})")
        axes["v"].legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
        axes["w"].set(xlabel="Time from the peak (ms)", ylabel=f"Filtered ({scale})")
        axes["s"].set(xlabel="Time (s)", ylabel=f"Peak ({scale})")
        axes["i"].set(xlabel="Interval (ms)", ylabel="Share of spikes")
        yield Plot(
            f"sorting-{number}",
            figure,
            f"The sorting of {name}, about its fastest firing in segment {segment.index}: the "
            "voltage, waveforms and sizes. A's spikes may shrink, but should stay A. The intervals "
            "are of the whole segment; one neuron has none under 2 ms.",
        )
