"""Fig. 5: mixtures on the way between their components."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas

from rigctl.analysis.order_code.mixtures import Triangles, in_order
from rigctl.analysis.order_code.study import Mixtures
from rigctl.core.arrays import Array
from rigctl.report.items import Item, Missing, Plot, Table
from rigctl.report.style import BLUE, GREEN, GREY, ORANGE, RED, grid

from .drawing import CLUSTER_COLOURS, Found, as_plane, principal_plane
from .pooling import Dataset


def items(data: Dataset, found: Found) -> Iterator[Item]:
    study = data.study
    if not (mixed := study.mixtures):
        yield Missing("Fig. 5 needs binary mixtures, with both components at their concentration.")
        return
    figure, axes = grid(2, 3, 3.2)
    paths, animal = _paths(mixed), mixed.where[0, 0]
    by_cluster = np.split(study.q["stacked"][animal], 2, axis=-1)
    for k in study.groups:
        plane = principal_plane(by_cluster[k], np.array(by_cluster))
        _draw(axes[0, 0], plane, by_cluster[k].any(axis=-1), paths, CLUSTER_COLOURS[k])
    direct = study.q["direct"][animal]
    plane, known = principal_plane(direct), direct.any(axis=-1)
    _draw(axes[0, 1], plane, known, paths, BLUE)
    _draw(axes[0, 2], plane, known, [], "#cccccc")
    longest = sorted(paths, key=lambda path: -np.ptp(plane[tuple(path.T)], axis=0).sum())
    for path, colour in zip(longest, (RED, GREEN, ORANGE), strict=False):
        name = " to ".join(study.odors[k].name for k in path[[0, -1], 0])
        name += f" {study.odors[path[1, 0]].at[path[1, 1]]}"
        axes[0, 2].plot(*plane[tuple(path.T)].T, "o-", ms=4, color=colour, label=name)
    axes[0, 2].legend(fontsize=6)
    titles = "5A  Each cluster", "5B  Direct", "5C  The longest series"
    for axis, title in zip(axes[0], titles, strict=True):
        as_plane(axis, title, "Component")

    real, arbitrary = mixed.triangles, mixed.arbitrary
    top = 1.05 * max(real.detour.max(), arbitrary.detour.max(initial=0))
    for axis, each, title, style in (
        (axes[1, 0], real, "5D  Mixtures", {"color": BLUE, "ms": 4}),
        (axes[1, 1], arbitrary, "5E  Any three odors", {"color": GREY, "ms": 1}),
    ):
        axis.plot(each.direct, each.detour, ".", **style)
        axis.axline((0, 0), slope=1, color="black", lw=0.6)
        axis.set(title=title, xlabel="From A to B", ylabel="From A to B, through the third")
        axis.set(xlim=(0, top), ylim=(0, top))
        axes[1, 2].plot(each.along, each.aside, ".", zorder=2 + (each is real), **style)
    axes[1, 2].axvspan(0, 1, color="#f2f2f2")
    axes[1, 2].set(title="Where the third lies", xlim=(-0.5, 1.5), ylim=(0, 1.5))
    axes[1, 2].set(xlabel="Along, from A (0) to B (1)", ylabel="Aside, in lengths of AB")

    ours, theirs = _summary(real), _summary(arbitrary)
    ordered = in_order(mixed.series, mixed.share, real.along)
    found["mixtures"] = ours | {"in_order": ordered, "arbitrary": theirs}
    caption = (
        f"{ours['between']:.0%} of {ours['n']} mixtures lie between their components. In the "
        f"median, going through one is {ours['detour']:.0%} longer, and it lies "
        f"{ours['aside']:.2f} lengths aside and {ours['off_plane_deg']:.0f} degrees off their "
        f"plane. For any three odors these are {theirs['detour']:.0%}, {theirs['aside']:.2f} and "
        f"{theirs['off_plane_deg']:.0f}. "
        + (
            f"Within a series, {ordered:.0%} of pairs are in order. "
            if np.isfinite(ordered)
            else ""
        )
        + f"The top row is of {study.animals[animal].name}."
    )
    yield Plot("mixtures", figure, caption)
    names = [
        {"animal": study.animals[a].name, "mixture": study.odors[k].name}
        | {"concentration": study.odors[k].at[level]}
        for a, k, level in mixed.where
    ]
    yield Table("mixtures", pandas.DataFrame(names).assign(share=mixed.share, **vars(real)))


def _paths(mixed: Mixtures) -> list[Array]:
    """The (odor, concentration) of each step of each series in the first animal."""
    paths = []
    for series in np.unique(mixed.series[mixed.where[:, 0] == mixed.where[0, 0]]):
        rows = np.flatnonzero(mixed.series == series)
        first, last = mixed.ends[rows[0]]
        paths.append(np.vstack([first, mixed.where[rows[np.argsort(mixed.share[rows])], 1:], last]))
    return paths


def _draw(axis: Any, plane: Array, known: Any, paths: list[Array], colour: str) -> None:
    plane = np.where(known[..., None], plane, np.nan)
    for path in paths:
        axis.plot(*plane[tuple(path.T)].T, color="black", lw=0.4)
    axis.plot(*plane[known].T, ".", ms=3.5, color=colour)


def _summary(each: Triangles) -> Found:
    measures = {"detour": each.detour / each.direct - 1, "aside": each.aside}
    measures["off_plane_deg"] = each.off_plane_deg
    medians = {name: pandas.Series(values).median() for name, values in measures.items()}
    return {"n": len(each.direct), "between": pandas.Series(each.between).mean()} | medians
