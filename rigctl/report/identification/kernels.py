"""Figs. 5 and 6: the 1D and 2D models of one noise, by each method."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas

from rigctl.analysis.lnp import HeldOut, Model, Repeats
from rigctl.analysis.lnp.gain import REAL_GAIN
from rigctl.analysis.lnp.methods import estimate
from rigctl.analysis.lnp.pieces import Piece, project
from rigctl.analysis.lnp.significance import LEVEL, by_shifting
from rigctl.analysis.nonlinearity import Nonlinearity
from rigctl.model.settings.neurons import LnpSettings
from rigctl.report.items import Item, Plot, Table
from rigctl.report.style import BLUE, GREEN, GREY, ORANGE, RED, mosaic

from .panels import error, predicted

_ONE_D = {"rco": GREEN, "sta": RED, "mid": BLUE, "recommended": ORANGE}
_NAMES = {
    "recommended": "Recommended",
    "mid2": "2D MID",
    "whitened-stc": "STC",
    "gain": "Recommended 2D",
}
_SHOWN_S = 2


class Kernels:
    """Every model is fitted on the fresh noise, and scored on the frozen one."""

    def __init__(
        self,
        pieces: list[Piece],
        tests: list[Repeats],
        lags_s: Any,
        settings: LnpSettings,
        stimulus_unit: str,
    ) -> None:
        self._pieces, self._lags_ms, self._rate_hz = pieces, 1000 * lags_s, 1 / lags_s[1]
        self._degree, self._unit = settings.degree, stimulus_unit
        self._stc = "whitened-stc" if settings.whiten_stc else "stc"
        self._models = {
            method: estimate(pieces, rate_hz=self._rate_hz, n_lags=len(lags_s), method=method)
            for method in (*_ONE_D, self._stc, "mid2", "gain")
        }
        self._significance = by_shifting(pieces, len(lags_s), seed=0)
        window = max(1, round(settings.psth_window_s * self._rate_hz))
        self._held = HeldOut(tests, window, len(lags_s) - 1) if tests else None

    def found(self) -> dict[str, Any]:
        methods: dict[str, Any] = {}
        for method, model in self._models.items():
            methods[method] = {"passbands_hz": model.passbands_hz()}
            if self._held:
                methods[method] |= asdict(self._held.score(self._held.predicted(model.predict)))
        return {
            "methods": methods,
            "stc_p_values": self._significance.p_values,
            "gain_evidence": self._models["gain"].gain_evidence,
            "stc_dimensions": self._significance.n_dimensions,
        }

    def items(self, unit: str, name: str) -> Iterator[Item]:
        yield Plot(f"fig5-1d-model-{name}", *self._one_d(unit))
        yield Plot(f"fig6-2d-model-{name}", *self._two_d(unit))
        tables = [
            {"method": method, "filter": k + 1, "lag_s": self._lags_ms / 1000, "weight": kernel}
            | dict(zip(("low", "high"), model.band()[:, k], strict=True))
            for method, model in self._models.items()
            for k, kernel in enumerate(model.kernels)
        ]
        yield Table(f"kernels-by-method-{name}", pandas.concat(map(pandas.DataFrame, tables)))

    def _one_d(self, unit: str) -> tuple[Any, str]:
        figure, axes = mosaic("knb" + (";ccc" if self._held else ""))
        for method, colour in _ONE_D.items():
            self._kernel(axes["k"], axes["b"], self._models[method], 0, colour, _name(method))
        axes["k"].set_title("(a) Kernels")
        axes["k"].legend()
        sta = self._models["sta"]
        outputs, response = project(self._pieces, sta.kernels, sta.stimulus_mean, 1)
        groups = np.array_split(np.argsort(outputs[0]), min(25, len(response)))
        points = [[values[g].mean() for g in groups] for values in (outputs[0], response)]
        axes["n"].plot(*points, ".", color="black", label="Data")
        polynomial = Nonlinearity.polynomial(outputs, response, self._degree)
        axes["n"].plot(*polynomial.axes, polynomial.masked(), ":", color=GREEN, label="Polynomial")
        axes["n"].plot(*sta.nonlinearity.axes, sta.nonlinearity.masked(), color=RED, label="Ridge")
        axes["n"].set(
            title="(a) Nonlinearity", xlabel=f"STA output ({self._unit})", ylabel="Rate (Hz)"
        )
        axes["n"].legend()
        self._predictions(axes, _ONE_D)
        return figure, (
            f"Fig. 5, unit {unit}: kernels by reverse correlation (RCO), the spike-triggered "
            "average (STA), the maximally informative dimension (MID) and the recommended fit, "
            "with 95% bands. The floor is the RMSE that noise would give a perfect model."
        )

    def _two_d(self, unit: str) -> tuple[Any, str]:
        figure, axes = mosaic("kbr;KBR;emp" + (";ccc" if self._held else ""), row_height=2.3)
        stc, gain, test = self._models[self._stc], self._models["gain"], self._significance
        for keys, model, title in (("kbr", stc, "STC"), ("KBR", gain, "Recommended")):
            for k, colour in enumerate((BLUE, GREEN)):
                self._kernel(axes[keys[0]], axes[keys[1]], model, k, colour, f"h{k + 1}")
            axes[keys[0]].set_title(f"(a) {title} filters")
            axes[keys[0]].legend()
            self._surface(axes[keys[2]], model.nonlinearity, "(a) Ridge nonlinearity")
        ranks = np.arange(len(test.chance)) + 1
        axes["e"].bar(ranks, test.magnitudes, color=[BLUE, GREEN, GREY, GREY])
        axes["e"].plot(ranks, test.chance, "_", color="black", ms=30)
        axes["e"].set(title=f"STC eigenvalues, and p = {LEVEL}", xlabel="Rank", xticks=ranks)
        axes["e"].set_ylabel(f"Magnitude ({self._unit}²)")
        for k, colour in enumerate((BLUE, GREEN)):
            self._kernel(axes["m"], None, self._models["mid2"], k, colour, "")
        axes["m"].set_title("2D MID filters")
        outputs, response = project(self._pieces, stc.kernels, stc.stimulus_mean, 1)
        polynomial = Nonlinearity.polynomial(outputs, response, self._degree)
        self._surface(axes["p"], polynomial, "Polynomial, on the STC filters")
        self._predictions(axes, {"sta": GREEN, self._stc: RED, "mid2": BLUE, "gain": ORANGE})
        odds = gain.gain_evidence or 0
        return figure, (
            f"Fig. 6, unit {unit}. STC: {_verdicts(stc, test.n_dimensions)}. The test is against "
            f"spikes shifted in time. Recommended: {_verdicts(gain, 1 + (odds > REAL_GAIN))}. Here "
            f"h2 sets the gain of h1, with log odds of {odds:.1f} for its being real. Bands are "
            "95%, and the nonlinearities are blank where the stimulus hardly went."
        )

    def _surface(self, axis: Any, fitted: Nonlinearity, title: str) -> None:
        mesh = axis.pcolormesh(*fitted.axes, fitted.masked().T, vmin=0)
        axis.set(
            title=title, xlabel=f"h1 output ({self._unit})", ylabel=f"h2 output ({self._unit})"
        )
        axis.figure.colorbar(mesh, label="Rate (Hz)")

    def _kernel(
        self, axis: Any, gain_axis: Any, model: Model, k: int, colour: str, label: str
    ) -> None:
        axis.plot(self._lags_ms, model.kernels[k], color=colour, label=label)
        axis.fill_between(self._lags_ms, *model.band()[:, k], color=colour, alpha=0.15, lw=0)
        axis.set(xlabel="Lag (ms)", ylabel="Weight (unit norm)")
        if gain_axis:
            frequencies, gains, band = model.spectra()
            top = max(gains[k].max(), 1e-300)
            gain, *band_db = 20 * np.log10(np.maximum([gains[k], *band[:, k]], 1e-3 * top) / top)
            gain_axis.plot(frequencies[1:], gain[1:], color=colour)
            gain_axis.fill_between(frequencies, *band_db, color=colour, alpha=0.15, lw=0)
            gain_axis.axhline(-3, color=GREY, lw=0.5, ls="--")
            limits = (
                frequencies[1],
                min(frequencies[-1], 10 * model.passbands_hz()[:, 1].max() + frequencies[2]),
            )
            gain_axis.set(
                xscale="log",
                xlim=limits,
                ylim=(-30, 3),
                title="(b) Spectra",
                xlabel="Frequency (Hz)",
                ylabel="Gain (dB)",
            )
            gain_axis.xaxis.set_major_formatter("{x:g}")
            gain_axis.minorticks_off()  # they take longer to lay out than all the rest

    def _predictions(self, axes: dict[str, Any], methods: dict[str, str]) -> None:
        if held := self._held:
            shown, axis = slice(round(_SHOWN_S * self._rate_hz)), axes["c"]
            times_s = predicted(axis, self._rate_hz, held.observed[shown], 0, "(c) Held-out noise")
            for method, colour in methods.items():
                trace = held.predicted(self._models[method].predict)
                label = f"{_name(method)}: {error(held.score(trace))}"
                axis.plot(times_s, trace[shown], color=colour, lw=0.9, label=label)
            axis.set_ylim(top=1.3 * axis.get_ylim()[1])
            axis.legend(ncols=3, loc="upper center", fontsize=8)


def _name(method: str) -> str:
    return _NAMES.get(method, method.upper())


def _verdicts(model: Model, n_real: int) -> str:
    return "; ".join(
        f"h{k + 1} is "
        + (f"band-pass, {low:.1f} to {high:.1f} Hz" if low else f"low-pass, to {high:.1f} Hz")
        + (", but may be noise" if k >= n_real else "")
        for k, (low, high) in enumerate(model.passbands_hz())
    )
