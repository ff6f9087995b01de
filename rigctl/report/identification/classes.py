"""Figs. 8 and 9: the manifold in the coordinates of the 2D model, across classes of stimulus."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from rigctl.analysis import manifold
from rigctl.analysis.lnp import HeldOut, Model
from rigctl.model.units import LEAD_S, PSTH_BINS, PSTH_HZ
from rigctl.report.items import Plot
from rigctl.report.style import mosaic

from .cell import Cell
from .panels import COLOURS, error, predicted, surface
from .statistics import Series, label, nonlinearity
from .triangles import split

_NOISE_BINS, _SHOWN_BINS = 4, 300


def transformed(cell: Cell, two: Model) -> Model:
    """The manifold, refitted on the outputs of h1 and h2."""
    known, skip = split(cell)[0], cell.n_lags - 1
    outputs = [two.outputs(triangle.stimulus)[:, skip:] for triangle in known]
    return replace(two, nonlinearity=manifold.surface(outputs, [t.response[skip:] for t in known]))


def footprints(cell: Cell, series: Series, model: Model, name: str) -> Plot:
    figure, axes = mosaic("ab", "a", 4)
    noises, labels = series.means or cell.noises[:3], _labels(cell)
    layers = [("Triangles", "black", model.nonlinearity)] + [
        (label(n, cell.stimulus_unit), c, nonlinearity(n, model.kernels, model.stimulus_mean))
        for n, c in zip(noises, COLOURS, strict=False)
    ]
    for _, colour, fitted in layers:
        surface(axes["a"], fitted, colour, labels)
        covered = np.isfinite(fitted.masked().T).astype(float)
        axes["b"].contourf(*fitted.axes, covered, [0.5, 1.5], colors=colour, alpha=0.3)
    axes["a"].set_title("(a) Manifold and nonlinearities")
    axes["b"].set(title="(b) Footprints", xlabel=labels[0], ylabel=labels[1])
    handles = [Line2D([], [], color=colour, label=text) for text, colour, _ in layers]
    figure.legend(handles=handles, loc="outside upper center", ncols=5, fontsize=8)
    caption = (
        f"Fig. 8, {cell.name}: the manifold of the triangles, refitted on the outputs of the two "
        "kernels of Fig. 7, beside the 2D nonlinearities of the noises. The same "
        f"{model.stimulus_mean:.3g} {cell.stimulus_unit} is taken from every stimulus."
    )
    return Plot(f"fig8-footprints-{name}", figure, caption)


def predictions(cell: Cell, series: Series, model: Model, name: str) -> tuple[Plot, dict[str, Any]]:
    noises = [noise for noise in series.contrasts or cell.noises if noise.tests][:3]
    figure, axes = mosaic(
        "aaabbb;aaaccc;aaaddd" + (";eeefff;eeeggg;eeehhh" if noises else ""),
        "ae"[: 1 + bool(noises)],
        1.45,
    )
    novel, skip = split(cell)[1], cell.n_lags - 1
    rows = {"abcd": [("", HeldOut([triangle], PSTH_BINS, skip)) for triangle in novel]}
    if noises:
        rows["efgh"] = [
            (f"{label(n, cell.stimulus_unit)}: ", HeldOut(n.tests, _NOISE_BINS, skip))
            for n in noises
        ]
    for keys, row in rows.items():
        surface(axes[keys[0]], model.nonlinearity, "black", _labels(cell))
        axes[keys[0]].set_title(
            f"({keys[0]}) {'Triangles' if keys[0] == 'a' else 'Noises'} on the manifold"
        )
        shown = slice(None if keys[0] == "a" else _SHOWN_BINS)
        for key, (text, held), colour in zip(keys[1:], row, COLOURS, strict=False):
            trace, start_s = (
                held.predicted(model.predict),
                skip / PSTH_HZ - LEAD_S * (keys[0] == "a"),
            )
            title = f"({key}) {text}{error(held.score(trace))}"
            times_s = predicted(axes[key], PSTH_HZ, held.observed[shown], start_s, title)
            axes[key].plot(times_s, trace[shown], color=colour)
            outputs = model.outputs(held.stimulus[shown])[:, skip:]
            axes[keys[0]].plot(*outputs, model.nonlinearity(outputs), color=colour, lw=0.8)
        for key in keys[1 + len(row) :]:
            axes[key].set_axis_off()
    triangles = HeldOut(novel, PSTH_BINS, skip)
    own = triangles.score(triangles.predicted(model.predict))
    found: dict[str, Any] = {
        "subtracted_mean": model.stimulus_mean,
        "manifold_on_triangles": asdict(own),
        "noise_model_on_triangles": _score(triangles, series.two),
        "manifold_on_noises": [
            {"mean": noise.mean, "contrast": noise.contrast} | _score(held, model)
            for noise, (_, held) in zip(noises, rows.get("efgh", []), strict=True)
        ],
    }
    caption = (
        f"Fig. 9, {cell.name}: the manifold of Fig. 8 predicts held-out triangles (PSTHs of 100 "
        "ms) and frozen noises (20 ms). The floor is the RMSE that noise would give a perfect "
        f"model. Over these triangles: {error(own)}. The noise's own 2D model has "
        f"{found['noise_model_on_triangles']['rmse']:.1f} Hz on them. Beyond its footprint, "
        "the manifold is extrapolated."
    )
    return Plot(f"fig9-across-stimuli-{name}", figure, caption), found


def _score(held: HeldOut, model: Model) -> dict[str, Any]:
    return asdict(held.score(held.predicted(model.predict)))


def _labels(cell: Cell) -> list[str]:
    return [f"h{n} output ({cell.stimulus_unit})" for n in (1, 2)]
