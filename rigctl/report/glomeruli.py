"""A figure of each odor's glomerular responses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps

from rigctl.analysis.arrays import Array
from rigctl.analysis.rois import centres
from rigctl.storage.session import Session

from . import true_onsets
from .items import Plot
from .style import GREY, RED, grid


def plots(session: Session) -> Iterator[Plot]:
    times_s, dffs = (session.derived.array(f"glomeruli_{name}") for name in ("times_s", "dff"))
    if times_s is None or dffs is None:
        return
    resting, rois = session.derived.array("resting_image"), session.rois
    size = session.settings.glomeruli.primacy_size
    zero = "inhalation" if "sniff" in session.results else "odor arrival"
    for number, ((condition, found), dff) in enumerate(
        zip(session.results["glomeruli"].items(), dffs, strict=True)
    ):
        latency_ms = 1000 * np.array(found["latency_s"], dtype=float)
        primacy = found["primacy_set"]
        figure, axes = grid(1, 2 if resting is None else 3, 3.1)
        figure.suptitle(f"{condition} (n = {found['n_trials']})")
        _responses(axes[0], 1000 * times_s, 100 * dff, latency_ms, primacy, zero)
        caption = (
            f"{condition}: {found['n_responders']} of {len(latency_ms)} ROIs respond. "
            f"Primacy set, earliest first: {', '.join(map(str, primacy)) or 'empty'}. "
            "Dots mark onsets."
        )
        if resting is not None and rois is not None:
            _map(axes[0, 2], resting, centres(rois), latency_ms, primacy)
        if true := true_onsets.onsets(session, condition):
            caption += (
                f" The set holds {true.hits(primacy, size)} of the simulator's true first {size}."
            )
        yield Plot(f"glomeruli-{number}", figure, caption)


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


def _map(axis: Any, resting: Array, where: Array, latency_ms: Array, primacy: list[int]) -> None:
    axis.imshow(resting, cmap="gray")
    dots = axis.scatter(where[:, 1], where[:, 0], c=latency_ms, s=26, cmap="viridis")
    axis.scatter(
        where[primacy, 1], where[primacy, 0], s=60, facecolors="none", edgecolors=RED, lw=1.3
    )
    axis.set(title="Latencies; primacy set ringed", xticks=[], yticks=[])
    axis.figure.colorbar(dots, label="Latency (ms)")
