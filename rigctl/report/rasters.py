"""Figures of spikes by condition."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from rigctl.analysis.arrays import block_means
from rigctl.analysis.rates import psth
from rigctl.model.events import TrialRecord
from rigctl.storage.session import Session

from .items import Plot
from .style import BLUE, GREY, grid

_MAX_RASTER_TRIALS = 60
_CONDITIONS_PER_FIGURE = 3


def plots(session: Session) -> Iterator[Plot]:
    """Stimulus, raster and PSTH of each condition."""
    by_condition: dict[str, list[TrialRecord]] = defaultdict(list)
    for trial in session.trials:
        if trial.status == "completed" and trial.odor_on_s is not None:
            by_condition[trial.condition].append(trial)
    conditions = sorted(by_condition)
    for number, unit in enumerate(session.units):
        for k in range(0, len(conditions), _CONDITIONS_PER_FIGURE):
            some = conditions[k : k + _CONDITIONS_PER_FIGURE]
            figure, axes = grid(3, len(some), 1.5, sharex="col")
            for column, condition in zip(axes.T, some, strict=True):
                _condition(session, unit, by_condition[condition], column)
            for row in (0, 2):
                low = min(axis.get_ylim()[0] for axis in axes[row])
                high = max(axis.get_ylim()[1] for axis in axes[row])
                for axis in axes[row]:
                    axis.set_ylim(low, high)
            yield Plot(
                f"raster-{number}-{k // _CONDITIONS_PER_FIGURE}",
                figure,
                f"Unit {unit}: the measured stimulus (grey: the first trial; blue: the mean), the "
                "spikes, and their rate in a 100 ms window that moves by 25 ms.",
            )


def _condition(session: Session, unit: str, trials: list[TrialRecord], axes: Any) -> None:
    leads = [(trial.odor_on_s or 0) - trial.start_s for trial in trials]
    tails = [min(t.stop_s, (t.odor_off_s or 0) + 1.5) - (t.odor_on_s or 0) for t in trials]
    # The windows of very short trials reach into their neighbours.
    lead_s = float(np.clip(min(leads), 0.15, 1))
    length_s = lead_s + max(min(tails), 0.5)
    stimulus = next((n for n, c in session.channels.items() if c.kind == "stimulus"), None)
    if stimulus:
        rate_hz = session.rate_hz(stimulus)
        size = max(1, int(rate_hz * length_s / 3000))
        starts = [
            (session.segments[t.segment], (t.odor_on_s or 0) - lead_s)
            for t in trials[:_MAX_RASTER_TRIALS]
        ]
        traces = [block_means(s.signal(stimulus, at, at + length_s), size) for s, at in starts]
        n = min(map(len, traces))
        times = (np.arange(n) + 0.5) * size / rate_hz - lead_s
        axes[0].plot(times, traces[0][:n], color=GREY, lw=0.5)
        axes[0].plot(
            times,
            np.ma.masked_invalid([trace[:n] for trace in traces]).mean(axis=0),
            color=BLUE,
            lw=0.9,
        )
        axes[0].set_ylabel(f"{stimulus} ({session.channels[stimulus].unit})")
    spikes = []
    for trial in trials:
        array = session.spike_arrays(session.segments[trial.segment]).get(unit)
        times, at = np.empty(0) if array is None else array.whole, trial.odor_on_s or 0
        spikes.append(
            times[slice(*np.searchsorted(times, [at - lead_s, at - lead_s + length_s]))] - at
        )
    shown = spikes[:_MAX_RASTER_TRIALS]
    rows = np.repeat(np.arange(len(shown)) + 1, [len(times) for times in shown])
    axes[1].plot(
        np.concatenate(shown), rows, "|", color="black", ms=min(8, 70 / len(shown)), mew=0.4
    )
    axes[1].set(ylabel="Trial", ylim=(len(shown) + 0.5, 0.5))
    axes[1].yaxis.get_major_locator().set_params(integer=True)
    centres, rate = psth([times + lead_s for times in spikes], duration_s=length_s)
    axes[2].plot(centres - lead_s, rate, color=BLUE)
    axes[2].set(
        xlabel="Time from odor onset (s)", ylabel="Rate (Hz)", xlim=(-lead_s, length_s - lead_s)
    )
    axes[0].set_title(f"{trials[0].condition} (n = {len(trials)})")
