"""What these figures share."""

from typing import Any

import numpy as np

from rigctl.analysis.lnp import Score
from rigctl.analysis.nonlinearity import Nonlinearity
from rigctl.core.arrays import Array
from rigctl.report.style import BLUE, GREEN, ORANGE, RED

COLOURS = (GREEN, RED, BLUE, ORANGE, "#CC79A7", "#56B4E9")


def surface(axis: Any, fitted: Nonlinearity, colour: str | None, labels: list[str]) -> None:
    """A wire frame in one colour, or else shaded by the rate."""
    grid = *np.meshgrid(*fitted.axes, indexing="ij"), fitted.masked()
    if colour:
        axis.plot_wireframe(*grid, color=colour, lw=0.5)
    else:
        axis.plot_surface(*grid, cmap="viridis", vmin=np.nanmin(grid[2]), vmax=np.nanmax(grid[2]))
    solid(axis, labels)


def solid(axis: Any, labels: list[str]) -> None:
    for each, label in zip(
        (axis.xaxis, axis.yaxis, axis.zaxis), [*labels, "Rate (Hz)"], strict=True
    ):
        each.set_label_text(label, fontsize=8)
        each.labelpad = -5
    axis.tick_params(labelsize=7, pad=-2)
    axis.locator_params(nbins=4)
    axis.view_init(25, -130)


def predicted(axis: Any, rate_hz: float, observed: Array, start_s: float, title: str) -> Array:
    """Draws the PSTH, and gives the times at which to draw its predictions."""
    times_s = start_s + np.arange(len(observed)) / rate_hz
    axis.plot(times_s, observed, color="black", lw=0.7, label="PSTH")
    axis.set(xlabel="Time (s)", ylabel="Rate (Hz)", title=title)
    return times_s


def error(score: Score) -> str:
    """A score as text: the RMSE, always with its noise floor."""
    floor = f"{score.noise_floor:.1f}" if np.isfinite(score.noise_floor) else "unknown"
    return f"RMSE {score.rmse:.1f} Hz, floor {floor}"
