"""Figs. 2A-I, 3A and S4: amplitudes, the receptor space and its clusters."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas
from matplotlib.ticker import MaxNLocator

from rigctl.analysis.order_code import Study, clusters, kendall_distances
from rigctl.analysis.order_code.data import PEAK_WINDOW_S, amplitudes
from rigctl.analysis.order_code.decoding import split
from rigctl.analysis.order_code.space import ACCEPTABLE_STRESS
from rigctl.model.results import counted
from rigctl.report.items import Item, Missing, Plot, Table
from rigctl.report.style import BLUE, GREEN, GREY, ORANGE, grid

from .drawing import CLUSTER_COLOURS, Found, as_plane, mean_of
from .pooling import Dataset, Example

_MOST_DRAWN = 1000
_SIGNIFICANCE = 0.01
_SIZES = (5, 10, 15, 20)


def items(data: Dataset, found: Found) -> Iterator[Item]:
    study = data.study
    found |= {
        "animals": [animal.name for animal in study.animals],
        "n_odors": len(study.odors),
        "n_glomeruli": study.sizes,
        "constant_glomeruli": study.n_constant,
    }
    yield from _responses(data)
    yield from _space(study, found)
    yield from _anatomy(data)
    yield from _preferences(study, found)
    names = np.array([animal.name for animal in study.animals])[study.owner]
    rois: list[Any] = [animal.rois for animal in study.animals]
    columns = {"animal": names, "roi": np.concatenate(rois), "cluster": study.clusters + 1}
    columns |= {f"x{k + 1}": axis for k, axis in enumerate(study.coordinates.T)}
    yield Table("receptors", pandas.DataFrame(columns))


def _responses(data: Dataset) -> Iterator[Item]:
    study, example = data.study, data.example
    figure, axes = grid(2 if example else 1, 2, 3.6)
    if example:
        _example(axes[0], example, not study.options.published)
    if not example or example.image is None:
        yield Missing(f"Fig. 2A{'' if example else '-B'} needs sessions with camera frames.")
    order = np.lexsort((study.coordinates[:, 1], study.clusters))
    top = float(np.quantile(np.abs(study.tuning[study.tuning != 0]), 0.95))
    left, right = axes[-1]
    image = left.imshow(study.tuning[order], aspect="auto", cmap="RdBu_r", vmin=-top, vmax=top)
    left.xaxis.set_major_locator(MaxNLocator(integer=True))
    left.set(title="2C  Amplitudes", xlabel="Odor", ylabel="Glomerulus, by cluster")
    figure.colorbar(image, label="Peak dF/F" if example else "Amplitude")
    drawn = order[:: -(-len(order) // _MOST_DRAWN)]
    tau = 1 - kendall_distances(study.tuning[drawn])
    image = right.imshow(tau, cmap="RdBu_r", vmin=-1, vmax=1, extent=(0, len(order), len(order), 0))
    right.set(title="2D  Similarity of glomeruli", xlabel="Glomerulus", ylabel="Glomerulus")
    figure.colorbar(image, label="Kendall's tau")
    caption = f"{len(order)} glomeruli and {len(study.odors)} odors."
    if example:
        caption += f" Peaks in 0-{1000 * PEAK_WINDOW_S:.0f} ms are averaged over concentrations."
    if study.n_constant:
        caption += f" {study.n_constant} more answer all odors alike, and are left out."
    yield Plot("responses", figure, caption)


def _example(axes: Any, example: Example, smoothed: bool) -> None:
    peaks = 100 * amplitudes(example.dff, example.times_s, smoothed=smoothed)
    shown = np.argsort(-peaks)[[0, len(peaks) // 8]]
    for roi, colour in zip(shown, (ORANGE, GREEN), strict=True):
        axes[1].plot(
            1000 * example.times_s, 100 * example.dff[roi], color=colour, label=f"ROI {roi}"
        )
        axes[1].hlines(peaks[roi], 0, 1000 * PEAK_WINDOW_S, colour, "dashed", lw=0.8)
        if example.image is not None and example.where is not None:
            axes[0].plot(*example.where[roi, ::-1], "o", ms=14, mfc="none", mec=colour, mew=1.8)
    axes[1].set(title="2B  Two glomeruli, and their peaks", xlabel="Time (ms)", ylabel="dF/F (%)")
    axes[1].legend(loc="upper left")
    axes[0].set_axis_off()
    if example.image is not None:
        low, high = np.nanquantile(100 * example.image, [0.02, 0.998])
        image = axes[0].imshow(100 * example.image, cmap="gray", vmin=low, vmax=high)
        axes[0].set(title=f"2A  {example.name}")
        axes[0].figure.colorbar(image, label="dF/F (%)")


def _space(study: Study, found: Found) -> Iterator[Item]:
    figure, ((cloud, stress, basins),) = grid(1, 3, 3.3)
    curve, points = study.curve, study.coordinates
    for animal, own, marker in zip(study.animals, split(points, study.animals), cycle("oDs^v<>")):
        cloud.scatter(*own[:, :2].T, s=7, marker=marker, lw=0, alpha=0.7, label=animal.name)
    as_plane(cloud, "2E  Receptor space")
    if 1 < len(study.animals) <= 8:
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2)}
        cloud.legend(fontsize=6, ncols=2, handletextpad=0, columnspacing=0.5, **below)

    stress.plot(curve.dims, 100 * curve.stress, "o-", color=BLUE, ms=3, label="data")
    stress.plot(curve.dims, 100 * curve.shuffled, "o-", color=GREY, ms=3, label="shuffled")
    stress.axhline(100 * ACCEPTABLE_STRESS, color=GREY, lw=0.6, ls=":")
    stress.axvline(study.n_dims, color=BLUE, lw=0.6, ls=":")
    stress.set(title="2F  Stress", xlabel="Dimensions", ylabel="Stress-1 (%)", ylim=(0, None))
    stress.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    stress.legend()

    density, corner = study.basins.density, study.basins.corner
    x, y = (corner[k] + clusters.GRID * (np.arange(density.shape[k]) + 0.5) for k in (0, 1))
    basins.contour(x, y, density.T, 6, colors=GREY, linewidths=0.5)
    basins.scatter(*points[:, :2].T, s=7, lw=0, c=np.array(CLUSTER_COLOURS)[study.clusters])
    as_plane(basins, "2G, 3A, S4  Clusters 1 (red) and 2")

    at = list(curve.dims).index(study.n_dims)
    found["space"] = {
        "n_dims": study.n_dims,
        "elbow": curve.elbow,
        "first_acceptable": curve.acceptable,
        "stress": curve.stress[at],
        "shuffled_stress": curve.shuffled[at],
    }
    caption = (
        f"In {study.n_dims} dimensions the stress is {curve.stress[at]:.1%}, and "
        f"{curve.shuffled[at]:.1%} with each glomerulus's odors shuffled. "
    )
    caption += f"The elbow is at {curve.elbow}. " if curve.elbow else "There is no elbow. "
    caption += _split(study, found)
    yield Plot("space", figure, caption)
    columns = {"n_dims": curve.dims, "stress": curve.stress, "shuffled": curve.shuffled}
    yield Table("stress", pandas.DataFrame(columns))


def _split(study: Study, found: Found) -> str:
    """A watershed splits almost anything, so this says what else could explain the clusters."""
    rng, points = study.options.rng("clusters"), study.coordinates
    sizes, peaks = np.bincount(study.clusters, minlength=2), study.basins.n_peaks
    stability, p = clusters.stability(points, rng), clusters.one_cloud_p(points, rng)
    shuffled_p = clusters.one_cloud_p(study.shuffled_space.coordinates(study.n_dims), rng)
    shares = [own.mean() for own in split(study.clusters, study.animals)]
    doubts = {
        "it may be chance": p > _SIGNIFICANCE,
        "shuffled data split too, by how many odors a glomerulus answers": shuffled_p
        <= _SIGNIFICANCE,
        "the clusters partly follow the animals": np.ptp(shares) > 0.5,
    }
    held = [text for text, holds in doubts.items() if holds]
    found["clusters"] = {"sizes": sizes, "peaks": peaks, "stability": stability}
    found["clusters"] |= {"one_cloud_p": p, "shuffled_p": shuffled_p, "doubts": held}
    return (
        f"The density has {counted(peaks, 'peak')}, which give clusters of {sizes[0]} and "
        f"{sizes[1]}. Resampling keeps {stability:.0%} of the labels, and one even cloud gives so "
        f"deep a split with p = {p:.3f}."
        + (f" Doubt the split: {'; '.join(held)}." if held else "")
    )


def _anatomy(data: Dataset) -> Iterator[Item]:
    study = data.study
    owned = split(study.clusters, study.animals)
    fields = zip(study.animals, data.where, owned, strict=True)
    known = [(a, where[a.rois], own) for a, where, own in fields if where is not None]
    if not known:
        yield Missing("Fig. 2I needs camera frames, or a table with x and y columns.")
        return
    figure, axes = grid(-(-len(known) // 4), 4, 2.8)
    for axis in axes.flat[len(known) :]:
        axis.set_axis_off()
    for axis, (animal, where, own) in zip(axes.flat, known, strict=False):
        axis.scatter(where[:, 1], where[:, 0], s=20, lw=0, c=np.array(CLUSTER_COLOURS)[own])
        axis.set(title=f"2I  {animal.name}", xticks=[], yticks=[])
        axis.set_aspect("equal", adjustable="datalim")
        axis.invert_yaxis()
    yield Plot("anatomy", figure, "Where clusters 1 (red) and 2 lie on the bulb.")


def _preferences(study: Study, found: Found) -> Iterator[Item]:
    classes = np.array([odor.chemical_class or "" for odor in study.odors])
    names = sorted(set(classes) - {""})
    if not (study.timed and names and len(study.groups) == 2):
        yield Missing('Fig. 2H needs latencies, two clusters, and a "class" column in the panel.')
        return
    figure, ((dots, sizes),) = grid(1, 2, 3, sharey=True)
    size, rng = study.options.primacy_size, study.options.rng("jitter")
    shares = {p: study.cluster_share(p) for p in sorted({size, *_SIZES})}
    means = {c: {p: mean_of(s[:, classes == c]) for p, s in shares.items()} for c in names}
    for k, name in enumerate(names):
        own = 100 * shares[size][:, classes == name].ravel()
        dots.plot(k + rng.uniform(-0.25, 0.25, len(own)), own, ".", color=f"C{k}", alpha=0.6)
        dots.hlines(100 * means[name][size], k - 0.35, k + 0.35, "black")
        sizes.plot(list(shares), [100 * m for m in means[name].values()], "o-", ms=3, label=name)
    dots.set_xticks(range(len(names)), names, rotation=30, ha="right")
    dots.set(title=f"2H  Primacy sets of {size}", ylabel="Share in cluster 1 (%)")
    sizes.set(title="For other sizes", xlabel="Size of the primacy set", xticks=list(shares))
    sizes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    found["cluster_1_share"] = {name: by_size[size] for name, by_size in means.items()}
    caption = (
        "Each dot is one odor in one animal. A primacy set is the animal's, over both clusters."
    )
    yield Plot("classes", figure, caption)
