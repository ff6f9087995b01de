"""Figures of spikes by condition."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from rigctl.analysis.rates import psth
from rigctl.core.arrays import Array, block_means
from rigctl.model.events import TrialRecord
from rigctl.model.trial_marks import STAIRCASE_CONDITION
from rigctl.model.units import units_of
from rigctl.report.items import Plot
from rigctl.report.style import BLUE, GREY, grid
from rigctl.storage.session import Session

_MAX_RASTER_TRIALS = 60
_CONDITIONS_PER_FIGURE = 3


class Aligned:
    """Trials on the clock of their odor's onset."""

    def __init__(self, session: Session, trials: list[TrialRecord]) -> None:
        self._session, self._stimulus = session, stimulus_name(session)
        self._onsets = [(session.segments[t.segment], t.odor_on_s or 0) for t in trials]
        leads = [(trial.odor_on_s or 0) - trial.start_s for trial in trials]
        tails = [min(t.stop_s, (t.odor_off_s or 0) + 1.5) - (t.odor_on_s or 0) for t in trials]
        # The windows of very short trials reach into their neighbours.
        self.start_s, self.stop_s = -float(np.clip(min(leads), 0.15, 1)), max(min(tails), 0.5)
        self.label = (
            self._stimulus and f"{self._stimulus} ({session.channels[self._stimulus].unit})"
        )

    def spikes(self, unit: str) -> list[Array]:
        spikes = []
        for segment, at_s in self._onsets:
            array = self._session.spike_arrays(segment).get(unit)
            times_s = np.empty(0) if array is None else array.whole
            first, last = np.searchsorted(times_s, [at_s + self.start_s, at_s + self.stop_s])
            spikes.append(times_s[first:last] - at_s)
        return spikes

    def stimuli(self, most: int = _MAX_RASTER_TRIALS) -> tuple[Array, Array]:
        """Times, and the first trials' measured stimuli."""
        assert self._stimulus
        rate_hz = self._session.rate_hz(self._stimulus)
        size = max(1, int(rate_hz * (self.stop_s - self.start_s) / 5000))
        traces = [
            block_means(s.signal(self._stimulus, at_s + self.start_s, at_s + self.stop_s), size)
            for s, at_s in self._onsets[:most]
        ]
        n = min(map(len, traces))
        times_s = (np.arange(n) + 0.5) * size / rate_hz + self.start_s
        return times_s, np.array([trace[:n] for trace in traces])


def stimulus_name(session: Session) -> str | None:
    return next((name for name, c in session.channels.items() if c.kind == "stimulus"), None)


def responding(session: Session) -> list[str]:
    """Every unit but a B that takes no notice of the odor."""
    listed = session.results.get("responses", {}).get("responding", [])
    b_units = {units_of(name)[1] for name in session.channels}
    idle = b_units - {*listed, *session.results.get("lnp", ())}
    return [unit for unit in session.units if unit not in idle]


def by_condition(session: Session) -> dict[str, list[TrialRecord]]:
    trials: dict[str, list[TrialRecord]] = defaultdict(list)
    for trial in session.trials:
        if trial.status == "completed" and trial.odor_on_s is not None:
            trials[trial.condition].append(trial)
    return trials


def raster(axis: Any, spikes: list[Array], colours: Any = None) -> None:
    shown = spikes[:_MAX_RASTER_TRIALS]
    for row, times_s in enumerate(shown):
        colour = "black" if colours is None else colours[row]
        size = min(8, 80 / len(shown))
        axis.plot(times_s, np.full(len(times_s), row + 1), "|", color=colour, ms=size, mew=0.5)
    axis.set_ylim(len(shown) + 0.5, 0.5)
    axis.yaxis.get_major_locator().set_params(integer=True)


def plots(session: Session) -> Iterator[Plot]:
    """Stimulus, raster and PSTH of each condition that has no figure of its own."""
    trials, responses = by_condition(session), session.results.get("responses", {})
    own = [STAIRCASE_CONDITION, "frozen"] if stimulus_name(session) else []
    if len(triangles := responses.get("triangles", ())) > 9:
        own += [responses["conditions"][k] for k in triangles]
    conditions = sorted(c for c in trials if c not in own and not c.endswith("fresh"))
    for number, unit in enumerate(responding(session)):
        for k in range(0, len(conditions), _CONDITIONS_PER_FIGURE):
            some = conditions[k : k + _CONDITIONS_PER_FIGURE]
            figure, axes = grid(2 + bool(stimulus_name(session)), len(some), 1.5, sharex="col")
            for column, condition in zip(axes.T, some, strict=True):
                _condition(Aligned(session, trials[condition]), unit, column)
                column[0].set_title(f"{condition} (n = {len(trials[condition])})")
            for row in range(len(axes) - 1, -1, -2):  # the rates, and any stimuli
                low = min(axis.get_ylim()[0] for axis in axes[row])
                high = max(axis.get_ylim()[1] for axis in axes[row])
                for axis in axes[row]:
                    axis.set_ylim(low, high)
            yield Plot(
                f"raster-{number}-{k // _CONDITIONS_PER_FIGURE}",
                figure,
                f"Unit {unit}: the spikes, and their rate in a 100 ms window that moves by 25 ms."
                + (
                    " Above: the first trial's stimulus in grey, and the mean of up to ten in blue."
                    if len(axes) == 3
                    else ""
                ),
            )


def _condition(aligned: Aligned, unit: str, axes: Any) -> None:
    start_s, stop_s, spikes = aligned.start_s, aligned.stop_s, aligned.spikes(unit)
    if aligned.label:
        times_s, traces = aligned.stimuli(10)
        axes[0].plot(times_s, traces[0], color=GREY, lw=0.5)
        axes[0].plot(times_s, np.ma.masked_invalid(traces).mean(axis=0), color=BLUE, lw=0.9)
        axes[0].set_ylabel(aligned.label)
    raster(axes[-2], spikes)
    axes[-2].set_ylabel("Trial")
    centres_s, rate = psth([times_s - start_s for times_s in spikes], duration_s=stop_s - start_s)
    axes[-1].plot(centres_s + start_s, rate, color=BLUE)
    axes[-1].set(xlabel="Time from odor onset (s)", ylabel="Rate (Hz)", xlim=(start_s, stop_s))
