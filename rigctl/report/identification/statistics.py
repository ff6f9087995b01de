"""Fig. 7: how the nonlinearities depend on the mean and on the contrast."""

from dataclasses import dataclass
from typing import Any

from rigctl.analysis.lnp import Model
from rigctl.analysis.lnp.adaptation import gain, gap_between, widest_series
from rigctl.analysis.lnp.methods import estimate
from rigctl.analysis.lnp.pieces import project
from rigctl.analysis.nonlinearity import Nonlinearity
from rigctl.core.arrays import Array
from rigctl.model.settings.neurons import LnpSettings
from rigctl.model.units import PSTH_HZ
from rigctl.report.items import Plot
from rigctl.report.style import mosaic

from .cell import Cell, Noise
from .panels import COLOURS, surface


@dataclass(frozen=True)
class Series:
    """The noises that differ in mean, those that differ in contrast, and the middle's models."""

    means: list[Noise]
    contrasts: list[Noise]
    one: Model
    two: Model

    @classmethod
    def of(cls, cell: Cell, settings: LnpSettings) -> "Series":
        means = widest_series(cell.noises, lambda n: n.mean, lambda n: n.contrast)
        contrasts = widest_series(cell.noises, lambda n: n.contrast, lambda n: n.mean)
        some = means or contrasts or cell.noises
        pieces = some[(len(some) - 1) // 2].pieces
        stc = "whitened-stc" if settings.whiten_stc else "stc"
        methods = ("recommended", "gain") if settings.method == "recommended" else ("sta", stc)
        one, two = (
            estimate(pieces, rate_hz=PSTH_HZ, n_lags=cell.n_lags, method=m) for m in methods
        )
        return cls(means, contrasts, one, two)


def label(noise: Noise, unit: str) -> str:
    return f"{noise.mean:.3g} {unit}, contrast {noise.contrast:.2f}"


def nonlinearity(noise: Noise, kernels: Array, mean: float) -> Nonlinearity:
    return Nonlinearity.ridge(*project(noise.pieces, kernels, mean, 1))


def figure(cell: Cell, series: Series, name: str) -> tuple[Plot, dict[str, Any]]:
    rows = {"abx": ("mean", series.means), "cdy": ("contrast", series.contrasts)}
    rows = {keys: row for keys, row in rows.items() if row[1]}
    figure, axes = mosaic(";".join(rows), "".join(keys[1] for keys in rows), 3.1)
    unit, kernels = cell.stimulus_unit, series.one.kernels
    found: dict[str, Any] = {}
    for keys, (varied, noises) in rows.items():
        flat, deep, absolute = (axes[key] for key in keys)
        found[f"by_{varied}"] = entries = []
        before = None
        for k, noise in enumerate(noises):
            colour, curve = COLOURS[k % len(COLOURS)], nonlinearity(noise, kernels, noise.mean)
            slope, slope_error = gain(noise.pieces, kernels, noise.mean)
            # The output if one and the same mean were taken from every noise.
            shifted = curve.axes[0] + (noise.mean - series.one.stimulus_mean) * kernels.sum()
            flat.plot(
                *curve.axes,
                curve.masked(),
                color=colour,
                label=f"{label(noise, unit)}: {slope:.3g}",
            )
            absolute.plot(shifted, curve.masked(), color=colour)
            labels = [f"h{n} output ({unit})" for n in (1, 2)]
            surface(deep, nonlinearity(noise, series.two.kernels, noise.mean), colour, labels)
            entries.append(
                {
                    "mean": noise.mean,
                    "contrast": noise.contrast,
                    "slope": slope,
                    "slope_error": slope_error,
                    "gap_hz": gap_between(before, (shifted, curve.masked())) if before else None,
                }
            )
            before = shifted, curve.masked()
        flat.set(
            title=f"({keys[0]}) 1D, by {varied}",
            xlabel=f"Kernel output ({unit})",
            ylabel="Rate (Hz)",
        )
        flat.set_ylim(top=1.3 * flat.get_ylim()[1])
        flat.legend(fontsize=7, loc="upper left")
        deep.set_title(f"({keys[1]}) 2D, by {varied}")
        absolute.set(
            title="On one scale", xlabel=f"Kernel output, common mean ({unit})", ylabel="Rate (Hz)"
        )
    caption = (
        f"Fig. 7, {cell.name}: nonlinearities behind fixed unit-norm kernels, in 5 ms bins, from "
        f"the noise of mean {series.one.stimulus_mean:.3g} {unit}. The legends end in the slope, "
        f"in Hz per {unit}. Each noise has its own mean removed, except on the right. There, a "
        "static nonlinearity after the kernel would put all on one curve. A gap where they "
        "overlap means adaptation, or a nonlinearity before the kernel."
    )
    return Plot(f"fig7-mean-and-contrast-{name}", figure, caption), found
