"""A figure of each odor's glomerular responses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps

from rigctl.core.arrays import Array
from rigctl.report.items import Item, Missing, Plot
from rigctl.report.style import BLUE, GREY, RED, grid
from rigctl.storage.session import Session

from . import true_onsets

_MOST_CONDITIONS = 12


def plots(session: Session) -> Iterator[Item]:
    times_s, dffs = (session.derived.array(f"glomeruli_{name}") for name in ("times_s", "dff"))
    if times_s is None or dffs is None:
        return
    maps, where = (session.derived.array(name) for name in ("response_maps", "roi_centres_px"))
    settings, conditions = session.settings.glomeruli, session.results["glomeruli"]
    zero = "inhalation" if "sniff" in session.results else "odor arrival"
    for number, (condition, found) in enumerate(list(conditions.items())[:_MOST_CONDITIONS]):
        latency_ms = 1000 * np.array(found["latency_s"], dtype=float)
        primacy = found["primacy_set"]
        figure, grid_axes = grid(2, 2, 2.7) if maps is not None else grid(1, 3, 3.1)
        axes = grid_axes.ravel()
        figure.suptitle(f"{condition} (n = {found['n_trials']})")
        _responses(axes, 1000 * times_s, 100 * dffs[number], latency_ms, primacy, zero)
        _intervals(axes[2], found, settings.primacy_size)
        caption = (
            f"{condition}: {found['n_responders']} of {len(latency_ms)} ROIs respond. "
            f"Primacy set, earliest first: {', '.join(map(str, primacy)) or 'empty'}. "
            "Dots mark onsets, and bars their 90% intervals."
        )
        if (confidence := found.get("primacy_confidence")) is not None:
            caption += f" {confidence:.0%} of the set is expected to be right."
        if (rate := found.get("blank_false_positive_rate")) is not None:
            caption += f" The same rule finds {rate:.1%} of ROIs responding to a single blank."
        if maps is not None and where is not None:
            _map(axes[3], 100 * maps[number], where[primacy], settings.map_window_s)
        if true := true_onsets.onsets(session, condition):
            size = settings.primacy_size
            caption += f" The set holds {true.hits(primacy, size)} of the simulator's first {size}."
        yield Plot(f"glomeruli-{number}", figure, caption)
    if (more := len(conditions) - _MOST_CONDITIONS) > 0:
        yield Missing(f"{more} more conditions are not drawn. The table of latencies has them all.")


def _responses(
    axes: Any, times_ms: Array, dff: Array, latency_ms: Array, primacy: list[int], zero: str
) -> None:
    order, limits = np.argsort(latency_ms), (max(times_ms[0], -150), times_ms[-1])
    top = max(float(np.quantile(np.abs(dff), 0.998)), 1e-9)
    image = axes[0].pcolormesh(
        times_ms, np.arange(len(dff)) + 1, dff[order], cmap="RdBu_r", vmin=-top, vmax=top
    )
    axes[0].plot(latency_ms[order], np.arange(len(dff)) + 1, "k.", ms=2 if len(dff) > 50 else 6)
    axes[0].set(xlabel=f"Time from {zero} (ms)", ylabel="ROIs, earliest first", xlim=limits)
    axes[0].invert_yaxis()
    axes[0].figure.colorbar(image, label="dF/F (%)")
    for place, roi in enumerate(primacy):
        colour = colormaps["viridis"](0.9 * place / max(len(primacy) - 1, 1))
        axes[1].plot(times_ms, dff[roi], color=colour, lw=0.9)
        axes[1].plot(
            latency_ms[roi],
            np.interp(latency_ms[roi], times_ms, dff[roi]),
            "o",
            color=colour,
            mec="black",
            mew=0.5,
            ms=4,
            zorder=3,
        )
    axes[1].axvline(0, color=GREY, lw=0.5)
    axes[1].set(
        title="Primacy set", xlabel=f"Time from {zero} (ms)", ylabel="dF/F (%)", xlim=limits
    )


def _intervals(axis: Any, found: dict[str, Any], size: int) -> None:
    latency, low, high, chance = (
        np.array(found.get(name, [None] * len(found["rank"])), dtype=float)
        for name in ("latency_s", "latency_low_s", "latency_high_s", "primacy_probability")
    )
    first = np.argsort(latency)[: min(2 * size, 30, found["n_responders"])]
    places = np.arange(len(first))
    other = axis.twinx()
    other.bar(places, chance[first], color=BLUE, alpha=0.2)
    other.set(ylim=(0, 1))
    other.set_ylabel("Probability of being primary", color=BLUE)
    axis.vlines(places, 1000 * low[first], 1000 * high[first], color="black", lw=0.8)
    axis.plot(places, 1000 * latency[first], "k.")
    axis.set_xticks(places, first, rotation=90, fontsize=7)
    axis.set(xlabel="ROI", ylabel="Latency (ms)")


def _map(axis: Any, dff: Array, primary: Array, window_s: tuple[float, float]) -> None:
    top = max(float(np.quantile(np.abs(dff), 0.999)), 1e-9)
    image = axis.imshow(dff, cmap="gray", vmin=-top / 3, vmax=top)
    axis.scatter(primary[:, 1], primary[:, 0], s=90, facecolors="none", edgecolors=RED, lw=1)
    start, stop = (1000 * time_s for time_s in window_s)
    axis.set(title=f"{start:g}-{stop:g} ms; primacy set ringed", xticks=[], yticks=[])
    axis.figure.colorbar(image, label="dF/F (%)")
