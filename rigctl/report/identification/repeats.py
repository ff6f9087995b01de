"""Figs. 2 and 4: the stimulus, raster and rate of one repeated waveform."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection

from rigctl.analysis.bars import bars
from rigctl.analysis.rates import bin_spikes, psth
from rigctl.model.events import TrialRecord
from rigctl.report.ephys.rasters import Aligned, raster
from rigctl.report.items import Plot
from rigctl.report.style import BLUE, RED, grid
from rigctl.storage.session import Session

_BARS_BIN_S, _LONGEST_BARS_S = 0.01, 12


def staircase(session: Session, unit: str, trials: list[TrialRecord], name: str) -> Plot:
    aligned, first = Aligned(session, trials), trials[0]
    assert first.odor_on_s is not None
    steps_s = np.array([at_s - first.odor_on_s for _, at_s in first.phases[1:]])
    zoom_s = steps_s[min(1, len(steps_s) - 1)] - 0.3 if len(steps_s) else 0
    figure, axes = _figure(aligned, unit, zoom_s, 0.1, 0.025)
    spikes_s = np.concatenate(aligned.spikes(unit))
    for start_s, stop_s in np.column_stack([(steps_s[:-1] + steps_s[1:]) / 2, steps_s[1:]]):
        rate_hz = np.sum((spikes_s >= start_s) & (spikes_s < stop_s)) / (stop_s - start_s)
        axes[2, 0].hlines(rate_hz / len(trials), start_s, stop_s, color=RED, zorder=3)
    for axis in axes.flat:
        for step_s in steps_s:
            axis.axvline(step_s, color=RED, ls="--", lw=0.5)
    caption = (
        f"Fig. 2, unit {unit}: {len(trials)} staircases, each in its own colour, and one second of "
        "them. The PSTH has a 100 ms window that moves by 25 ms. Red bars are the rate in the "
        "second half of each step; the peaks and dips are the response to the gradient."
    )
    return Plot(f"fig2-staircase-{name}", figure, caption)


def frozen(session: Session, unit: str, trials: list[TrialRecord], name: str) -> Plot:
    aligned = Aligned(session, trials)
    figure, axes = _figure(
        aligned, unit, min(aligned.stop_s, _LONGEST_BARS_S) / 2 - 0.5, 0.02, 0.001
    )
    n_bins = int(min(aligned.stop_s - aligned.start_s, _LONGEST_BARS_S) / _BARS_BIN_S)
    spikes_s = np.concatenate(aligned.spikes(unit)) - aligned.start_s
    counts = bin_spikes(spikes_s, rate_hz=1 / _BARS_BIN_S, n_bins=n_bins)
    fitted = bars(counts, bin_s=_BARS_BIN_S, n_trials=len(trials))
    times_s = fitted.times_s + aligned.start_s
    for axis, width in zip(axes[2], (0.5, 1.2), strict=True):
        axis.plot(times_s, fitted.rate_hz, color=RED, lw=width)
    axes[2, 1].fill_between(times_s, *fitted.band_hz, color=RED, alpha=0.2, lw=0)
    caption = (
        f"Fig. 4, unit {unit}: {len(trials)} repeats of the frozen noise, each in its own colour, "
        "and one second of them. Blue: the PSTH, with a 20 ms window that moves by 1 ms. Red: BARS "
        f"on 10 ms bins, with {fitted.n_knots:.0f} knots on average, and its 95% band."
    )
    return Plot(f"fig4-frozen-noise-{name}", figure, caption)


def _figure(aligned: Aligned, unit: str, zoom_s: float, window_s: float, step_s: float) -> Any:
    figure, axes = grid(3, 2, 1.8, sharex="col", sharey="row", width_ratios=(5, 2))
    spikes, (times_s, traces) = aligned.spikes(unit), aligned.stimuli()
    colours = colormaps["turbo"](np.linspace(0.05, 0.95, len(traces)))
    centres_s, rate_hz = psth(
        [each - aligned.start_s for each in spikes],
        duration_s=aligned.stop_s - aligned.start_s,
        window_s=window_s,
        step_s=step_s,
    )
    limits = (aligned.start_s, aligned.stop_s), (zoom_s, zoom_s + 1)
    for column, (low_s, high_s), letters in zip(axes.T, limits, ("abc", "def"), strict=True):
        shown = np.flatnonzero((times_s >= low_s) & (times_s <= high_s))
        shown = shown[:: 1 + len(shown) // 1500]
        lines = [np.column_stack([times_s[shown], trace[shown]]) for trace in traces]
        column[0].add_collection(LineCollection(lines, colors=colours, linewidths=0.4))
        column[0].autoscale_view()
        raster(column[1], [each[(each >= low_s) & (each <= high_s)] for each in spikes], colours)
        column[2].plot(centres_s + aligned.start_s, rate_hz, color=BLUE, lw=0.7)
        column[2].set(xlim=(low_s, high_s), xlabel="Time from odor onset (s)")
        for axis, letter in zip(column, letters, strict=True):
            axis.set_title(f"({letter})", loc="left")
    for axis, label in zip(axes[:, 0], (aligned.label, "Trial", "Rate (Hz)"), strict=True):
        axis.set_ylabel(label)
    return figure, axes
