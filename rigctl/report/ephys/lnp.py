"""Figures of a unit's LNP model."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rigctl.analysis.rates import smooth
from rigctl.core.arrays import Array, pearson
from rigctl.report.items import Plot
from rigctl.report.style import BLUE, GREEN, GREY, ORANGE, grid
from rigctl.storage.session import Session

from . import true_rate

_SHOWN_BINS = 3000


def plots(session: Session) -> Iterator[Plot]:
    stimulus_unit = next((c.unit for c in session.channels.values() if c.kind == "stimulus"), "")
    for unit, model in session.results.get("lnp", {}).items():

        def get(name: str, prefix: str = model["arrays"]) -> Any:
            return session.derived.array(f"{prefix}_{name}")

        response = "Rate (Hz)" if "n_spikes" in model else f"{unit} ({session.channels[unit].unit})"
        yield _model(unit, model, get, stimulus_unit, response)
        if "heldout_s" in model:
            yield _prediction(session, unit, model, get, stimulus_unit, response)
        noises = [model, *model.get("conditions", {}).values()]
        if curves := [n for n in noises if len(n.get("convergence", {}).get("rmse", ())) > 1]:
            yield _convergence(unit, model["arrays"], curves)


def _model(
    unit: str, model: dict[str, Any], get: Callable[[str], Any], stimulus_unit: str, response: str
) -> Plot:
    spiking = "n_spikes" in model
    history = get("history")
    figure, axes = grid(1, 3 + (history is not None))
    lags_ms, early = 1000 * get("lags_s"), get("sta_negative_lags")
    axis = axes[0, 0]
    axis.plot(-lags_ms[: len(early)], early, color=GREY)
    axis.plot(lags_ms, get("sta"), color=BLUE)
    axis.axvline(0, color=GREY, lw=0.5)
    title = "Spike-triggered average" if spiking else "Cross-covariance"
    axis.set(title=f"{title}, peak at {1000 * model['sta_peak_lag_s']:.1f} ms", xlabel="Lag (ms)")
    axis.set_ylabel(f"Stimulus ({stimulus_unit})" if spiking else "Covariance")
    axes[0, 1].plot(lags_ms, get("kernels_1d")[0], color=ORANGE)
    if (band := get("kernel_band")) is not None:
        axes[0, 1].fill_between(lags_ms, *band, color=ORANGE, alpha=0.25, lw=0)
    name = "likelihood" if model["method"] == "recommended" else "STA"
    axes[0, 1].set(title=f"1D kernel ({name})", xlabel="Lag (ms)", ylabel="Weight (unit norm)")
    axes[0, 2].plot(get("nonlinearity_axes_1d")[0], get("nonlinearity_1d"), color=ORANGE)
    axes[0, 2].set(
        title="1D nonlinearity", xlabel=f"Kernel output ({stimulus_unit})", ylabel=response
    )
    axes[0, 2].locator_params(axis="x", nbins=5)
    if history is not None:
        axes[0, 3].plot(lags_ms[1 : len(history)], np.exp(history[1:]), color=GREEN)
        axes[0, 3].set(title="Spike history", xlabel="Time since a spike (ms)", ylabel="Gain")
    caption = (
        f"Unit {unit}, from {model['fit_s']:.0f} s. Negative lags, in grey, check the timing: they "
        "should hold no peak of their own. The kernel has a 95% band."
    )
    return Plot(f"{model['arrays']}-model", figure, caption)


def _prediction(
    session: Session,
    unit: str,
    model: dict[str, Any],
    get: Callable[[str], Array],
    stimulus_unit: str,
    response: str,
) -> Plot:
    bin_s = float(get("lags_s")[1])
    window_s = session.settings.lnp.psth_window_s
    window = max(1, round(window_s / bin_s))
    figure, axes = grid(2, 1, 2.1, sharex=True, height_ratios=(1, 2))
    top, bottom = axes[:, 0]

    def draw(axis: Any, values: Array, **style: Any) -> None:
        axis.plot(np.arange(len(values))[:_SHOWN_BINS] * bin_s, values[:_SHOWN_BINS], **style)

    draw(top, get("heldout_stimulus"), color=GREY, lw=0.8)
    top.set_ylabel(f"Stimulus ({stimulus_unit})")
    draw(
        bottom,
        get("heldout_observed"),
        color=GREY,
        lw=0.8,
        label=f"Recorded (n = {model['heldout_repeats']})",
    )
    caption = (
        f"Unit {unit}: the start of {model['heldout_s']:.1f} s that the fit never saw, "
        f"smoothed over {1000 * window_s:g} ms."
    )
    for name, suffix, colour in (("1d", "", ORANGE), ("2d", "_2d", GREEN)):
        if (r := model.get(f"heldout_correlation{suffix}")) is not None:
            label = f"{name.upper()} model: r = {r:.2f}, RMSE {model[f'heldout_rmse{suffix}']:.3g}"
            label += "" if model["noise_floor"] is None else f", floor {model['noise_floor']:.3g}"
            draw(
                bottom, smooth(get(f"heldout_predicted_{name}"), window), color=colour, label=label
            )
    if (floor := model["noise_floor"]) is not None:
        caption += f" Noise in the recording would give a perfect model an RMSE of {floor:.3g}."
    if (true := true_rate.heldout_rate(session, unit)) is not None:
        draw(bottom, smooth(true, window), color="black", ls=":", label="Simulator's true rate")
        r = pearson(get("heldout_predicted_1d"), true)
        caption += (
            f" Unsmoothed, the 1D prediction correlates {r:.3f} with the simulator's true rate."
        )
    bottom.set(xlabel="Time (s)", ylabel=response)
    bottom.legend(ncols=4, fontsize=8, loc="lower center", bbox_to_anchor=(0.5, 1))
    return Plot(f"{model['arrays']}-prediction", figure, caption)


def _convergence(unit: str, prefix: str, noises: list[dict[str, Any]]) -> Plot:
    figure, axes = grid(1, 1)
    for noise in noises:
        curve, name = noise["convergence"], noise["noise"] or "Reference noise"
        (line,) = axes[0, 0].plot(curve["fit_s"], curve["rmse"], ".-", label=name)
        if noise["noise_floor"] is not None:
            axes[0, 0].axhline(noise["noise_floor"], color=line.get_color(), ls=":", lw=0.8)
    axes[0, 0].set(xlabel="Fitting data (s)", ylabel="Held-out RMSE")
    figure.legend(loc="outside right center")
    caption = (
        f"Unit {unit}: the model after each fresh trial, scored on all the frozen repeats. "
        "Dotted lines are the noise floors."
    )
    return Plot(f"{prefix}-convergence", figure, caption)
