"""What the fly's hash makes of a set of odors: tags, search, novelty, habituation and a choice."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas

from rigctl.analysis import fly_hash
from rigctl.analysis.fly_hash.novelty import FILTERS, RECOVERY
from rigctl.core.arrays import Array, pearson
from rigctl.errors import InputError
from rigctl.model.results import plain
from rigctl.report.items import Finding, Item, Missing, Plot, Table
from rigctl.report.style import BLUE, GREEN, GREY, ORANGE, grid

_COLOURS = (BLUE, ORANGE, GREEN)
_MOST_POINTS = 6000


@dataclass(frozen=True)
class Rates:
    alpha: float
    beta: float
    share: float

    def __post_init__(self) -> None:
        # Bad rates are an error at once, and not one more part that cannot be drawn.
        fly_hash.mixture_trials(np.eye(3), seed=0, **vars(self))


def items(odors: list[str], x: Array, seed: int, rates: Rates) -> Iterator[Item]:
    """`x` is (odor, input)."""
    parts: dict[str, Callable[[], Iterator[Item]]] = {
        "Tags": lambda: _tags(odors, x, seed),
        "Similarity search": lambda: _search(x, seed),
        "Novelty": lambda: _novelty(x, seed),
        "Habituation": lambda: _habituation(odors, x, seed, rates),
    }
    for name, part in parts.items():
        try:
            yield from part()
        except InputError as error:
            yield Missing(f"{name}: {error}")


def choice(odors: list[str], x: Array, n: int, seed: int) -> Iterator[Item]:
    chosen, alike = fly_hash.most_distinct(x, n, seed=seed)
    names, others = [odors[k] for k in chosen], alike - np.eye(n)
    yield Finding(
        "distinct",
        {"odors": names, "largest_overlap": others.max()},
        f"The {n} most distinct odors, whose tags overlap by {others.max():.0%} at most. For the "
        f"next panel: odors = {json.dumps(names, ensure_ascii=False)}",
    )
    yield Table("distinct", pandas.DataFrame({"odor": names, "largest_overlap": others.max(1)}))
    figure, axes = grid(1, 1, float(np.clip(0.3 * n, 3, 9)))
    image = axes[0, 0].imshow(alike, vmin=0, vmax=1, cmap="Blues", aspect="auto")
    axes[0, 0].set_xticks(range(n), map(str, range(1, n + 1)))
    axes[0, 0].set_yticks(range(n), [f"{name[:40]}  {k}" for k, name in enumerate(names, 1)])
    figure.colorbar(image, label="Overlap of tags")
    yield Plot("distinct", figure, "The chosen odors. Unrelated tags overlap by about 5%.")


def _tags(odors: list[str], x: Array, seed: int) -> Iterator[Item]:
    fly = fly_hash.FlyHash(x.shape[1], seed=seed)
    tags, unit = fly.tags(x), fly_hash.normalised(x)
    alike = fly_hash.overlaps(tags, tags)
    nearest = (alike - 2 * np.eye(len(x))).argmax(axis=1)
    columns = {
        "odor": odors,
        "most_like": [odors[k] if alike[n, k] else "" for n, k in enumerate(nearest)],
        "overlap": alike[np.arange(len(x)), nearest],
        "cells": [" ".join(map(str, np.flatnonzero(tag))) for tag in tags],
    }
    yield Table("tags", pandas.DataFrame(columns))
    sizes = {key: getattr(fly, key) for key in ("n_inputs", "n_cells", "tag_size", "fan_in")}
    yield Finding("hash", {"n_odors": len(x), **sizes, "seed": seed})
    figure, axes = grid(1, 3, 2.9)
    top = float(np.abs(unit).max()) or 1.0
    axes[0, 0].imshow(
        unit, aspect="auto", interpolation="nearest", cmap="RdBu_r", vmin=-top, vmax=top
    )
    axes[0, 0].set(title="Normalised responses", xlabel="Input", ylabel="Odor")
    figure.colorbar(axes[0, 1].imshow(alike, aspect="auto", vmin=0, vmax=1, cmap="Blues"))
    axes[0, 1].set(title="Overlap of tags", xlabel="Odor", ylabel="Odor")
    for ruler in (axes[0, 0].xaxis, axes[0, 0].yaxis, axes[0, 1].xaxis, axes[0, 1].yaxis):
        ruler.get_major_locator().set_params(integer=True)
    pairs = np.triu_indices(len(x), 1)
    some = slice(None, None, 1 + len(pairs[0]) // _MOST_POINTS)
    size = 2 if len(x) > 20 else 7
    axes[0, 2].plot((unit @ unit.T)[pairs][some], alike[pairs][some], ".", ms=size, color=BLUE)
    axes[0, 2].set(title="Pairs of odors", xlabel="Correlation of responses", ylabel="Overlap")
    yield Plot(
        "tags",
        figure,
        f"Each of {fly.n_cells} cells sums {fly.fan_in} of the {fly.n_inputs} inputs. An odor's "
        f"tag is the {fly.tag_size} most driven cells.",
    )


def _repeats(x: Array) -> int:
    """How many wirings to average over. Many odors need fewer."""
    return int(np.clip(2000 // len(x), 2, 10))


def _search(x: Array, seed: int) -> Iterator[Item]:
    table = fly_hash.compare_searches(x, seed=seed, repeats=_repeats(x))
    n, found = int(table.n_neighbours[0]), {}
    figure, axes = grid(1, 1, 3)
    axis = axes[0, 0]
    for (method, rows), colour in zip(table.groupby("method", sort=False), _COLOURS, strict=True):
        spread = rows.groupby("tag_size").precision.agg(["mean", "std"])
        axis.errorbar(spread.index, *spread.to_numpy().T, color=colour, marker="o", label=method)
        found[method] = spread["mean"].tolist()
    axis.axhline(n / (len(x) - 1), color=GREY, ls=":", label="chance")
    axis.set(xscale="log", xlabel="Tag length", ylabel="Precision", ylim=(0, 1.02))
    axis.set_xticks(spread.index, spread.index)
    axis.minorticks_off()
    axis.legend(loc="upper left", ncols=4)
    yield Table("search", table)
    yield Finding("search", {"n_neighbours": n, "tag_size": list(spread.index), "precision": found})
    yield Plot(
        "search",
        figure,
        f"The share of each odor's {n} nearest neighbours that a search finds: by the overlap of k "
        "winning cells (fly), by the values of k Gaussian projections (dense), or by their signs. "
        f"Bars are SDs over {_repeats(x)} wirings.",
    )


def _novelty(x: Array, seed: int) -> Iterator[Item]:
    scores = fly_hash.compare_filters(x, seed=seed, repeats=_repeats(x))
    table = fly_hash.correlations(scores)
    spread = table.groupby(["filter", "decay"]).correlation.agg(["mean", "std"])
    figure, axes = grid(1, 4, 2.7)
    for k, (name, colour) in enumerate(zip(FILTERS, _COLOURS, strict=True)):
        rows = scores[(scores["filter"] == name) & (scores.decay == 0) & (scores.repeat == 0)]
        own: Any = spread.loc[name]
        axes[0, k].plot(rows.distance, rows.novelty, ".", color=colour, ms=4)
        axes[0, k].set(xlabel="Distance to nearest stored", ylim=(-0.03, 1.03))
        axes[0, k].set_title(f"{name}: r = {pearson(*rows[['distance', 'novelty']].values.T):.2f}")
        axes[0, 3].bar(
            np.arange(len(own)) + (k - 1) / 4, own["mean"], 0.25, yerr=own["std"], fc=colour
        )
    axes[0, 0].set_ylabel("Novelty")
    axes[0, 3].set_xticks(range(len(own)), ["none", *own.index[1:]])
    axes[0, 3].set(title="All wirings", xlabel="Decay", ylabel="Correlation")
    means = {name: spread["mean"][name].tolist() for name in FILTERS}
    yield Table("novelty", table)
    yield Finding(
        "novelty",
        {"decay": list(own.index), "recovery": RECOVERY, "correlation": means},
        "Correlation of novelty with distance: "
        + ", ".join(f"{name} filter {r[0]:.2f}" for name, r in means.items())
        + ".",
    )
    yield Plot(
        "novelty",
        figure,
        "Novelty of odors that were not stored, in three Bloom filters of one size, for one "
        "wiring. On the right, odors also come one by one to filters that forget, and older ones "
        "count as farther.",
    )


def _habituation(odors: list[str], x: Array, seed: int, rates: Rates) -> Iterator[Item]:
    table = fly_hash.mixture_trials(x, seed=seed, **vars(rates))
    table["background"] = [odors[k] for k in table.background]
    ratio = f"{100 * (1 - rates.share):g}:{100 * rates.share:g}"
    titles = {
        "with_background": "Mixture's overlap\nwith the background",
        "with_target": "Mixture's overlap\nwith the target",
        "target_named": "Target is the\nnearest odor",
        "similar_pair": "Overlap of two odors\nlike the background",
    }
    means = table.groupby("state", sort=False).mean(numeric_only=True)
    figure, axes = grid(1, 4, 2.8, sharey=True)
    for axis, (column, title) in zip(axes[0], titles.items(), strict=True):
        axis.plot(table[column].to_numpy().reshape(-1, 2).T, color=GREY, lw=0.4, alpha=0.4)
        axis.plot(means[column].to_numpy(), "o-", color=BLUE, lw=2.5)
        axis.set(title=title, xlim=(-0.3, 1.3), ylim=(-0.03, 1.03))
        axis.set_xticks([0, 1], ["Before", "After"])
    named = means.target_named
    yield Table("habituation", table)
    yield Finding(
        "habituation",
        plain(vars(rates) | means.to_dict("index")),
        f"The minor odor of a mixture at {ratio} is named in {named['before']:.0%} of cases before "
        f"habituation to the major one, and in {named['after']:.0%} after.",
    )
    yield Plot(
        "habituation",
        figure,
        f"The model's tags of {ratio} mixtures of a background and a target, before and after full "
        "habituation to the background. Each grey line is one background; blue is their mean. "
        "Mixtures are sums of the two responses, and were not measured.",
    )
