"""How much a session's request, its delivered odor and its spikes each say about location."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas

from rigctl.analysis.navigation_code import compare
from rigctl.analysis.navigation_code.comparison import LEAST_SAMPLES
from rigctl.analysis.navigation_code.trials import N_WORDS, TrialsByLocation
from rigctl.analysis.rates import bin_spikes
from rigctl.core.arrays import Array, envelope
from rigctl.model import trial_marks
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.events import TrialRecord
from rigctl.report.items import Finding, Item, Missing, Plot, Table
from rigctl.report.style import BLUE, GREY, RED, grid
from rigctl.storage.session import Session

from . import code_curves as curves

REQUESTED, DELIVERED = "requested", "delivered"
_SAMPLES_S = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_BASELINE_S = 0.5
_MOST_SHOWN = 6


@dataclass(frozen=True)
class _Signal(TrialsByLocation):
    name: str
    unit: str

    @property
    def is_spikes(self) -> bool:
        return self.name not in (REQUESTED, DELIVERED)


def items(session: Session) -> Iterator[Item]:
    """Each condition is a location."""
    settings = session.settings.navigation
    sample_s, method = settings.sample_s, settings.method
    places: dict[str, list[TrialRecord]] = defaultdict(list)
    for trial in sorted(session.trials, key=lambda trial: trial.condition):
        if trial.status == "completed" and not trial.blank and trial.odor_on_s is not None:
            places[trial.condition].append(trial)
    signals = list(_signals(session, places)) if len(places) > 1 else []
    bits = {signal.name: signal.bits(sample_s, method) for signal in signals}
    if not (signals := [signal for signal in signals if np.isfinite(bits[signal.name])]):
        yield Missing(
            "Location information needs odor or spikes from 2 locations or more, each with "
            f"{LEAST_SAMPLES} samples of {sample_s:g} s."
        )
        return
    tables = {s.name: compare(s.samples(sample_s), method=method) for s in signals}
    errors = {s.name: s.error_bits(sample_s, method) for s in signals}
    longer = {s.name: [s.bits(length_s, method) for length_s in _SAMPLES_S] for s in signals}
    synthetic = any(trial.params.get(trial_marks.SYNTHETIC_PLUME_PARAM) for trial in session.trials)
    found = {
        name: {"information_bits": bits[name], "error_bits": errors[name], **curves.summary(table)}
        | {"by_sample_s": dict(zip(map(str, _SAMPLES_S), longer[name], strict=True))}
        for name, table in tables.items()
    }
    said = [
        f"{name} {bits[name]:z.3f}"
        + (f" ± {errors[name]:.3f}" if np.isfinite(errors[name]) else "")
        for name in tables
    ]
    caveat = "The plume is synthetic. " if synthetic else ""
    yield Finding(
        "navigation",
        {"locations": list(places), "synthetic": synthetic, "signals": found},
        f"{caveat}Bits about which of {len(places)} locations, in "
        f"one sample of {1000 * sample_s:g} ms, best cut into {N_WORDS} words: {'; '.join(said)}.",
    )
    yield _first_trials(signals)
    yield _information(signals, tables, longer)
    yield Table(
        "location-information", pandas.concat(tables, names=["signal"]).reset_index(level=0)
    )


def _signals(session: Session, places: dict[str, list[TrialRecord]]) -> Iterator[_Signal]:
    def span(trial: TrialRecord) -> tuple[float, int]:
        on_s = trial.odor_on_s or 0
        return on_s, ticks((trial.odor_off_s or trial.stop_s) - on_s)

    def measured(trial: TrialRecord, name: str) -> Array:
        (on_s, n), segment = span(trial), session.segments[trial.segment]
        rest = segment.signal(name, max(trial.start_s, on_s - _BASELINE_S), on_s)
        values = segment.signal(name, on_s, on_s + n / TICK_HZ)
        # Through the running sum, any rate of sampling gives the mean of each tick.
        total, per_tick = np.cumsum(np.append(0, values)), session.rate_hz(name) / TICK_HZ
        means = np.diff(np.interp(np.arange(n + 1) * per_tick, np.arange(len(total)), total))
        return np.asarray(means / per_tick - (rest.mean() if len(rest) else 0))

    def spikes(trial: TrialRecord, unit: str) -> Array:
        (on_s, n), array = span(trial), session.spike_arrays(session.segments[trial.segment])
        if unit not in array:
            return np.full(n, np.nan)
        return bin_spikes(array[unit].whole - on_s, rate_hz=TICK_HZ, n_bins=n)

    deliveries = {
        place: [delivery for trial in trials if (delivery := session.delivery(trial.index))]
        for place, trials in places.items()
    }
    pid = next((n for n, channel in session.channels.items() if channel.kind == "stimulus"), None)
    if all(deliveries.values()):
        for name in (REQUESTED, DELIVERED):
            odor = {
                place: [getattr(delivery, name)[slice(*delivery.odor_ticks)] for delivery in some]
                for place, some in deliveries.items()
            }
            yield _Signal(odor, TICK_HZ, name, next(iter(deliveries.values()))[0].unit)
    elif pid:
        odor = {place: [measured(t, pid) for t in trials] for place, trials in places.items()}
        yield _Signal(odor, TICK_HZ, DELIVERED, session.channels[pid].unit)
    for unit in session.units:
        counts = {place: [spikes(t, unit) for t in trials] for place, trials in places.items()}
        yield _Signal(counts, TICK_HZ, f"spikes of {unit}", "Hz")


def _first_trials(signals: list[_Signal]) -> Plot:
    places = list(signals[0].trials)[:_MOST_SHOWN]
    shown = signals[:_MOST_SHOWN]
    figure, axes = grid(len(shown), len(places), 1.2, sharex=True, sharey="row")
    for row, signal in zip(axes, shown, strict=True):
        for axis, place in zip(row, places, strict=True):
            values = signal.trials[place][0]
            if signal.is_spikes:
                counts = np.add.reduceat(values, np.arange(0, len(values), 100))
                axis.stairs(10 * counts, np.arange(len(counts) + 1) / 10, color="black", lw=0.7)
            else:
                colour = GREY if signal.name == REQUESTED else BLUE
                axis.plot(*envelope(values, TICK_HZ, 1000), color=colour, lw=0.7)
        row[0].set_ylabel(f"{signal.name.removeprefix('spikes of ')}\n({signal.unit})", fontsize=8)
    for top, bottom, place in zip(axes[0], axes[-1], places, strict=True):
        top.set_title(place)
        bottom.set_xlabel("Time (s)")
    return Plot("plume-trials", figure, "Each location's first trial.")


def _information(
    signals: list[_Signal], tables: dict[str, pandas.DataFrame], longer: dict[str, list[float]]
) -> Plot:
    odors = [signal.name for signal in signals if not signal.is_spikes] or [""]
    units = [signal.name for signal in signals if signal.is_spikes][:3]
    styles = {
        name: {"color": colour, "marker": "D", "label": name}
        for name, colour in zip(units, ("black", RED, "#CC79A7"), strict=False)
    }
    figure, axes = grid(1, len(odors) + 1, 3.2)
    *panels, last = axes[0]
    for axis, name in zip(panels, odors, strict=True):
        if name:
            curves.three_codes(axis, tables[name], compressed=False)
        axis.set(title=name.capitalize(), xlabel="log2 of the number of words")
        axis.sharey(panels[0])
    for unit, style in styles.items():
        curves.by_words(panels[-1], tables[unit][tables[unit].code == "optimal"], **style)
    panels[0].set_ylabel(curves.BITS)
    lines = {name: {"color": GREY if name == REQUESTED else BLUE, "label": name} for name in odors}
    for name, style in (lines | styles).items():
        if name:
            last.plot(_SAMPLES_S, longer[name], **{"marker": "o", "ms": 4} | style)
    last.set(title=f"With {N_WORDS} words", xscale="log", xlabel="Length of a sample (s)")
    last.set_xticks(_SAMPLES_S, [f"{length_s:g}" for length_s in _SAMPLES_S])
    last.minorticks_off()
    last.legend(fontsize=8)
    panels[0].legend(fontsize=8)
    return Plot(
        "location-information",
        figure,
        f"The three codes of the odor, beside the best cuts of spike counts. {curves.CORRECTION} "
        "Tubing and neurons remember earlier odor, so one sample of theirs can say more than one "
        "of the request.",
    )
