"""Figures of a unit's LNP model."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rigctl.analysis.arrays import Array, pearson
from rigctl.analysis.rates import smooth
from rigctl.storage.session import Session

from . import true_rate
from .items import Plot
from .style import BLUE, GREEN, GREY, ORANGE, grid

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


def _model(
    unit: str, model: dict[str, Any], get: Callable[[str], Array], stimulus_unit: str, response: str
) -> Plot:
    spiking = "n_spikes" in model
    figure, axes = grid(1 + spiking, 3)
    lags_ms, early = 1000 * get("lags_s"), get("sta_negative_lags")
    axis = axes[0, 0]
    axis.plot(-lags_ms[: len(early)], early, color=GREY)
    axis.plot(lags_ms, get("sta"), color=BLUE)
    axis.axvline(0, color=GREY, lw=0.5)
    title = "Spike-triggered average" if spiking else "Cross-covariance"
    axis.set(title=f"{title}, peak at {1000 * model['sta_peak_lag_s']:.1f} ms", xlabel="Lag (ms)")
    axis.set_ylabel(f"Stimulus ({stimulus_unit})" if spiking else "Covariance")
    axes[0, 1].plot(lags_ms, get("kernels_1d")[0], color=ORANGE)
    name = "likelihood" if model["method"] == "recommended" else "STA"
    axes[0, 1].set(title=f"1D kernel ({name})", xlabel="Lag (ms)", ylabel="Weight (unit norm)")
    axes[0, 2].plot(get("nonlinearity_axes_1d")[0], get("nonlinearity_1d"), color=ORANGE)
    axes[0, 2].set(
        title="1D nonlinearity", xlabel=f"Kernel output ({stimulus_unit})", ylabel=response
    )
    if spiking:
        values = get("stc_eigenvalues")[:25]
        axes[1, 0].bar(np.arange(len(values)) + 1, values, color=[BLUE, GREEN] + [GREY] * 23)
        axes[1, 0].set(
            title="STC eigenvalues",
            xlabel="Rank by magnitude",
            ylabel=f"Change in variance ({stimulus_unit}²)",
        )
        for k, (kernel, colour) in enumerate(zip(get("kernels_2d"), (BLUE, GREEN), strict=True)):
            axes[1, 1].plot(lags_ms, kernel, color=colour, label=f"h{k + 1}")
        axes[1, 1].set(title="STC filters", xlabel="Lag (ms)", ylabel="Weight (unit norm)")
        axes[1, 1].legend()
        mesh = axes[1, 2].pcolormesh(
            *get("nonlinearity_axes_2d"), get("nonlinearity_2d").T, cmap="viridis"
        )
        axes[1, 2].set(
            title="2D nonlinearity",
            xlabel=f"h1 output ({stimulus_unit})",
            ylabel=f"h2 output ({stimulus_unit})",
        )
        figure.colorbar(mesh, label=response)
    caption = (
        f"Unit {unit}, from {model['fit_s']:.0f} s. Negative lags, in grey, check the timing: they "
        "should hold no peak of their own. Nonlinearities are blank where the stimulus hardly went."
    )
    if spiking:
        caption += " An STC filter whose eigenvalue does not stand out from the grey ones is noise."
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
    bottom.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))
    return Plot(f"{model['arrays']}-prediction", figure, caption)
