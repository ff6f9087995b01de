"""Figures by which to judge an imaging session: the breaths, the ROIs, movement and bleaching."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rigctl.analysis.imaging import rois
from rigctl.core.arrays import Array, envelope
from rigctl.report.items import Plot
from rigctl.report.style import BLUE, GREY, ORANGE, RED, grid
from rigctl.storage.session import Session

_MOST_BREATHS = 20
_AROUND_S = (-0.4, 0.8)


def plots(session: Session) -> Iterator[Plot]:
    trials = session.results.get("imaging", {}).get("trials", [])
    sniff = next((name for name, c in session.channels.items() if c.kind == "sniff"), None)
    if sniff and trials:
        yield _breaths(session, sniff, trials)
    resting, labels = session.derived.array("resting_image"), session.rois
    if resting is not None and labels is not None:
        yield _field(session, resting, labels, trials)


def _breaths(session: Session, name: str, trials: list[dict[str, Any]]) -> Plot:
    figure, axes = grid(1, 2, 3.2)
    traces, waits = axes[0]
    records = {record.index: record for record in session.trials}
    opened = np.array([records[trial["trial"]].odor_on_s for trial in trials], dtype=float)
    waits_ms = 1000 * (np.array([trial["inhalation_s"] for trial in trials]) - opened)
    for row, k in enumerate(np.unique(np.linspace(0, len(trials) - 1, _MOST_BREATHS).astype(int))):
        segment = session.segments[records[trials[k]["trial"]].segment]
        values = segment.signal(name, opened[k] + _AROUND_S[0], opened[k] + _AROUND_S[1])
        times_s, values = envelope(values, session.rate_hz(name), 300)
        values = row + 1.3 * (values - np.nanmean(values)) / (np.nanmax(values) - np.nanmin(values))
        times_ms = 1000 * (times_s + _AROUND_S[0])
        traces.plot(times_ms, values, color=GREY, lw=0.6)
        traces.plot(waits_ms[k], np.interp(waits_ms[k], times_ms, values), ".", color=RED)
    traces.axvline(0, color=BLUE, lw=0.8)
    traces.set(xlabel="Time from the valve's opening (ms)", ylabel="Sniff signal", yticks=[])
    waits.hist(waits_ms, bins=20, color=GREY)
    waits.set(xlabel="From the opening to time zero (ms)", ylabel="Trials")
    second = sum(trial["second_sniff"] for trial in trials)
    way = "upwards" if session.results["sniff"].get("polarity") == "positive" else "downwards"
    caption = (
        f"Dots mark time zero, and should sit where an inhalation starts {way}. In {second} of "
        f"{len(trials)} trials a second sniff came within the response window."
    )
    return Plot("sniffs", figure, caption)


def _field(session: Session, resting: Array, labels: Array, trials: list[dict[str, Any]]) -> Plot:
    figure, axes = grid(2, 2, 2.5)
    layout = axes[0, 0].get_gridspec()
    for axis in axes[:, 0]:
        axis.remove()
    image, (movement, light) = figure.add_subplot(layout[:, 0]), axes[:, 1]
    image.imshow(resting, cmap="gray")
    for number, (row, column) in enumerate(where := rois.centres(labels)):
        image.text(column, row, str(number), color=RED, size=4.5, ha="center", va="center")
    if 0 < np.count_nonzero(labels) < labels.size:
        image.contour(labels > 0, [0.5], colors=ORANGE, linewidths=0.4)
    image.set(title="Resting image and ROIs", xlabel="Column", ylabel="Row")
    shifts = session.derived.joined("motion", len(session.segments))
    for values, way in zip(() if shifts is None else shifts.T, ("down", "right"), strict=False):
        movement.plot(*envelope(values, 1), lw=0.6, label=way)
        movement.legend(ncols=2)
    movement.set(xlabel="Frame", ylabel="Movement (px)")
    brightness = np.array([trial.get("brightness") for trial in trials], dtype=float)
    light.plot([trial["trial"] for trial in trials], 100 * brightness, ".", color=GREY)
    light.set(xlabel="Trial", ylabel="Resting brightness (%)", visible=bool(trials))
    caption = f"{len(where)} ROIs. " + (
        "The movement shown was undone in every frame."
        if session.results.get("imaging", {}).get("motion_corrected")
        else "Movement was not corrected: that is off, or the image has too little detail."
    )
    return Plot("field", figure, caption)
