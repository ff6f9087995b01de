"""The odor's record: what was asked for, what came, how it repeats, and what faded."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas

from rigctl.analysis import fidelity
from rigctl.core.arrays import Array, block_means
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.delivery_record import DeliveryRecord
from rigctl.report.items import Finding, Item, Plot, Table
from rigctl.report.style import BLUE, GREY, ORANGE, grid
from rigctl.storage.session import Session

ORDER, TITLE = 10, "Odor delivery"
_MOST_SHOWN, _MOST_REPEATS, _MARGIN_TICKS = 12, 200, 300


def items(session: Session) -> Iterator[Item]:
    rows = []
    latest: dict[str, DeliveryRecord] = {}
    for trial in session.trials:
        if trial.status == "completed" and (delivery := session.delivery(trial.index)):
            rows.append(_row(delivery))
            if delivery.error is not None and (
                delivery.condition in latest or len(latest) < _MOST_SHOWN
            ):
                latest[delivery.condition] = delivery
    if not latest:
        return
    table, unit = pandas.DataFrame(rows), next(iter(latest.values())).unit
    repeats = _repeats(session, table)
    spectra = _spectra(session)
    drawn = [name for name in table.columns if name.startswith("drawn_scc.")]
    used = {name.removeprefix("drawn_scc."): table[name].sum() for name in drawn}
    found = {
        "unit": unit,
        "median_error": table["error"].median(),
        "worst_error": table["error"].max(),
        "repeatability": {name: _summary(each) for name, each in repeats.items()},
        "noise": {name: about for name, (about, _) in spectra.items()},
        "drawn_scc": used,
    }
    text = (
        f"The PID was within {found['median_error']:.1%} RMS of each request's peak in the median "
        f"trial, and within {found['worst_error']:.1%} in the worst."
    )
    if unit != "ppm":
        text += " It is not calibrated for these odors, so requests are shown in its volts."
    if (table["tuning"] != "waveform").all():
        text += " These are square pulses, so the odor's travel time counts as error."
    yield Finding("delivery", found, text)
    yield _gallery([latest[name] for name in sorted(latest)])
    if repeats or spectra:
        yield _repeats_and_spectra(session, repeats, spectra, unit)
    yield _drift(table)
    yield Table("delivery", table)


def _row(delivery: DeliveryRecord) -> dict[str, Any]:
    during = slice(*delivery.odor_ticks)
    row = {
        k: getattr(delivery, k) for k in ("trial", "condition", "key", "tuning", "unit", "error")
    }
    row |= {f"{k}_mean": getattr(delivery, k)[during].mean() for k in ("requested", "delivered")}
    row |= {"lamp": delivery.lamp} | {f"strength.{v}": x for v, x in delivery.strength.items()}
    return row | {f"drawn_scc.{vial}": scc for vial, scc in delivery.drawn_scc.items()}


def _gallery(deliveries: list[DeliveryRecord]) -> Plot:
    columns = min(len(deliveries), 3)
    figure, axes = grid(-(-len(deliveries) // columns), columns, 1.9)
    for axis in axes.flat[len(deliveries) :]:
        axis.remove()
    for axis, delivery in zip(axes.flat, deliveries, strict=False):
        start, stop = delivery.odor_ticks
        shown = np.arange(
            max(start - _MARGIN_TICKS, 0), min(stop + _MARGIN_TICKS, len(delivery.delivered))
        )
        size = max(len(shown) // 3000, 1)
        times = block_means(shown - start, size) / TICK_HZ
        axis.plot(times, block_means(delivery.requested[shown], size), color=ORANGE, lw=2)
        axis.plot(times, block_means(delivery.delivered[shown], size), color=BLUE, lw=0.6)
        axis.set(title=f"{delivery.condition}: {delivery.error:.1%}", xlabel="Time (s)")
        axis.set_ylabel(f"Odor ({delivery.unit})")
    caption = (
        "Requested (orange) and delivered (blue) in each condition's last trial, and the error."
    )
    return Plot("delivery-waveforms", figure, caption)


def _repeats(session: Session, table: pandas.DataFrame) -> dict[str, tuple[list[int], Array]]:
    """By condition, for the waveform that it played most: the trials, and their deviations."""
    found: dict[str, tuple[list[int], Array]] = {}
    played = table[table["error"].notna()].groupby(["condition", "key"])["trial"].agg(list)
    for (condition, _), trials in zip(played.index, played, strict=True):
        if len(trials) > max(2, len(found.get(condition, ([],))[0])):
            trials = trials[:_MOST_REPEATS]
            deviations = fidelity.deviations(_during(session, trials), rate_hz=TICK_HZ)
            found[condition] = trials, deviations
    return found


def _during(session: Session, trials: list[int]) -> Array:
    deliveries = filter(None, map(session.delivery, trials))
    parts = [delivery.delivered[slice(*delivery.odor_ticks)] for delivery in deliveries]
    return np.array([part[: min(map(len, parts))] for part in parts])


def _summary(repeats: tuple[list[int], Array]) -> dict[str, float]:
    trials, each = repeats
    return {"trials": len(trials), "rms": float(np.sqrt(np.mean(each**2))), "worst": each.max()}


def _spectra(session: Session) -> dict[str, tuple[dict[str, float], Array]]:
    """By condition, over the stretches that the LNP model uses: (frequency, asked, delivered)."""
    parts = defaultdict(list)
    for span in (span for segment in session.segments for span in segment.log.spans):
        if span.trial is None or span.trial >= len(session.trials):
            continue
        trial = session.trials[span.trial]
        first, n = ticks(span.time_s - trial.start_s), ticks(span.stop_s - span.time_s)
        if (
            trial.status == "completed"
            and n >= TICK_HZ
            and (delivery := session.delivery(span.trial))
        ):
            both = [
                values[first : first + n] for values in (delivery.requested, delivery.delivered)
            ]
            (hz, asked), (_, got) = (fidelity.spectrum(v, rate_hz=TICK_HZ) for v in both)
            parts[trial.condition].append((both[1].mean(), both[1].var(), [hz, asked, got]))
    found = {}
    for condition, each in parts.items():
        mean, variance, curves = (np.mean(column, axis=0) for column in zip(*each, strict=True))
        found[condition] = {"mean": mean, "contrast": np.sqrt(variance) / mean}, curves
    return found


def _repeats_and_spectra(
    session: Session,
    repeats: dict[str, tuple[list[int], Array]],
    spectra: dict[str, tuple[dict[str, float], Array]],
    unit: str,
) -> Plot:
    figure, grid_axes = grid(1, (2 if repeats else 0) + (1 if spectra else 0))
    axes, caption = list(grid_axes.flat), ""
    if repeats:
        name = max(repeats, key=lambda condition: len(repeats[condition][0]))
        played, about = _during(session, repeats[name][0]), _summary(repeats[name])
        first = max(played.shape[1] // 2 - 250, 0)
        part = played[:, first : first + 500]
        axes[0].plot((first + np.arange(part.shape[1])) / TICK_HZ, part.T, color=BLUE, lw=0.4)
        axes[0].set(title=f"{name}, {len(played)} repeats", xlabel="Time (s)")
        axes[0].set_ylabel(f"Odor ({unit})")
        for condition, (trials, each) in repeats.items():
            axes[1].plot(trials, 100 * each, ".", color=BLUE if condition == name else GREY)
        axes[1].set(title="Repeatability", xlabel="Trial", ylabel="Deviation (% of mean)", ylim=0)
        axes[1].locator_params(axis="x", integer=True)
        caption = (
            f"Below 30 Hz, the repeats of {name} lie {about['rms']:.2%} RMS from their mean, as a "
            f"share of the mean concentration; the worst, {about['worst']:.2%}. "
        )
    for k, (name, (about, (hz, asked, got))) in enumerate(spectra.items()):
        axes[-1].loglog(hz, asked, color=ORANGE, lw=2, label="" if k else "Requested")
        axes[-1].loglog(hz, got, color=BLUE, lw=0.8, label="" if k else "Delivered")
        caption += f"{name}: mean {about['mean']:.3g} {unit}, contrast {about['contrast']:.3f}. "
    if spectra:
        top = max(curves[1:].max() for _, curves in spectra.values())
        axes[-1].set(title="Spectrum", xlabel="Frequency (Hz)", ylim=(top * 1e-5, top * 3))
        axes[-1].set_ylabel(f"Power ({unit}²/Hz)")
        for axis in (axes[-1].xaxis, axes[-1].yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
        axes[-1].legend(loc="lower left")
    return Plot("delivery-repeats", figure, caption.strip())


def _drift(table: pandas.DataFrame) -> Plot:
    figure, grid_axes = grid(1, 3)
    error, drift, use = grid_axes[0]
    error.plot(table["trial"], 100 * table["error"].astype(float), ".", color=BLUE)
    error.set(title="Error", xlabel="Trial", ylabel="RMS (% of peak)", ylim=0)
    level = table["delivered_mean"] / table["requested_mean"].where(table["error"].notna())
    drift.plot(table["trial"], 100 * level, ".", color=BLUE, label="Delivered / requested")
    for column in table:
        kind, _, vial = str(column).partition(".")
        known = table[["trial", column]].dropna()
        if kind in ("lamp", "strength") and len(known):
            style: dict[str, Any] = {"color": ORANGE} if vial else {"color": GREY, "ls": "--"}
            drift.plot(known["trial"], 100 * known[column], label=vial or "PID's lamp", **style)
        elif kind == "drawn_scc":
            use.plot(table["trial"], table[column].fillna(0).cumsum(), label=vial)
    drift.set(title="Drift", xlabel="Trial", ylabel="% of the start")
    use.set(title="Vial use", xlabel="Trial", ylabel="Gas drawn (scc)")
    for axis in grid_axes.flat:
        axis.locator_params(axis="x", integer=True)
    drift.legend(fontsize=7)
    if 0 < len(use.lines) <= 8:
        use.legend(fontsize=7)
    caption = (
        "A tuned vial's headspace fades with the gas drawn through it, and tuning makes up for "
        "that. The lamp is tracked by the reference puffs, if there are any."
    )
    return Plot("delivery-drift", figure, caption)
