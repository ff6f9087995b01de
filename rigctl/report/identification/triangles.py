"""Fig. 3: the encoding manifold."""

from dataclasses import asdict
from typing import Any

import numpy as np

from rigctl.analysis import manifold
from rigctl.analysis.lnp import HeldOut, Repeats
from rigctl.analysis.rates import smooth
from rigctl.core.arrays import Array
from rigctl.model.units import LEAD_S, PSTH_BINS, PSTH_HZ
from rigctl.report.items import Plot
from rigctl.report.style import GREY, mosaic

from .cell import Cell
from .panels import COLOURS, error, predicted, solid, surface

LEAST_TRIANGLES = 6


def split(cell: Cell) -> tuple[list[Repeats], list[Repeats]]:
    """Those to fit on, and three to hold out, which peak early, late and in the middle."""
    ordered = sorted(cell.triangles, key=lambda t: (round(_peak_s(t) / 0.2), t.stimulus.max()))
    held = [int(share * len(ordered)) for share in (0.25, 0.75, 0.5)]
    return [t for k, t in enumerate(ordered) if k not in held], [ordered[k] for k in held]


def fitted(cell: Cell, window_s: float) -> manifold.Manifold:
    known = split(cell)[0]
    stimuli, rates = [t.stimulus for t in known], [t.response for t in known]
    return manifold.fit(stimuli, rates, rate_hz=PSTH_HZ, window_s=window_s)


def figure(cell: Cell, model: manifold.Manifold, name: str) -> tuple[Plot, dict[str, Any]]:
    figure, axes = mosaic("abc;def;ghi", "deg", 2.9)
    unit, novel = cell.stimulus_unit, split(cell)[1]
    labels = [f"Concentration ({unit})", f"Gradient ({unit}/s)"]
    top = max(t.stimulus.max() for t in cell.triangles)
    tallest = sorted((t for t in cell.triangles if t.stimulus.max() > 0.75 * top), key=_peak_s)
    marked = {
        id(tallest[k]): colour
        for k, colour in zip((len(tallest) // 2, 0, -1), COLOURS, strict=False)
    }
    for triangle in cell.triangles:
        colour, rate = marked.get(id(triangle)), smooth(triangle.response, PSTH_BINS)
        style = {
            "color": colour or GREY,
            "lw": 1.2 if colour else 0.3,
            "zorder": 3 if colour else 2,
        }
        outputs = model.outputs(triangle.stimulus)
        if any(triangle is each for each in tallest):
            axes["a"].plot(_times_s(triangle), triangle.stimulus, **style)
        if colour:
            axes["b"].plot(_times_s(triangle)[::5], rate[::5], **style)
        axes["c"].plot(*outputs[::-1], **style)
        axes["d"].plot(*outputs[:, ::5], rate[::5], **style)
    axes["a"].set(title="(a) Triangles", xlabel="Time (s)", ylabel=labels[0])
    axes["b"].set(title="(b) PSTHs", xlabel="Time (s)", ylabel="Rate (Hz)")
    axes["c"].set(title="(c) Trajectories", xlabel=labels[1], ylabel=labels[0])
    solid(axes["d"], labels)
    surface(axes["e"], model.surface, None, labels)
    surface(axes["g"], model.surface, "black", labels)
    for key, title in zip("deg", ("Responses", "Manifold", "Held-out triangles"), strict=True):
        axes[key].set_title(f"({key}) {title}")
    contours = axes["f"].contourf(*model.surface.axes[::-1], model.surface.masked(), 10)
    axes["f"].set(title="(f) Contours", xlabel=labels[1], ylabel=labels[0])
    figure.colorbar(contours, label="Rate (Hz)")
    for key, triangle, colour in zip("hi", novel, COLOURS[3:], strict=False):
        held = HeldOut([triangle], PSTH_BINS)
        trace = held.predicted(model.predict)
        title = f"({key}) {error(held.score(trace))}"
        axes[key].plot(
            predicted(axes[key], PSTH_HZ, held.observed, -LEAD_S, title), trace, color=colour
        )
        axes["g"].plot(
            *model.outputs(triangle.stimulus), model.predict(triangle.stimulus), color=colour
        )
    held = HeldOut(novel, PSTH_BINS)
    found = {
        "delay_s": model.delay_s,
        "triangles": asdict(held.score(held.predicted(model.predict))),
    }
    caption = (
        f"Fig. 3, {cell.name}: the rate over the concentration and gradient "
        f"{1000 * model.delay_s:.0f} ms before, from {len(cell.triangles) - len(novel)} triangles. "
        "It is blank where they hardly went. The fit never saw the triangles of (h) and (i), "
        "whose PSTHs are black."
    )
    return Plot(f"fig3-manifold-{name}", figure, caption), found


def _times_s(triangle: Repeats) -> Array:
    return np.arange(len(triangle.stimuli)) / PSTH_HZ - LEAD_S


def _peak_s(triangle: Repeats) -> float:
    return float(_times_s(triangle)[smooth(triangle.stimulus, 9).argmax()])
