"""Figs. 3 and 4K-L: naming odors across concentrations and animals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from rigctl.analysis.order_code import Study, decoding
from rigctl.analysis.order_code.codes import PRIMACY_SIZES
from rigctl.core.arrays import Array
from rigctl.report.items import Item, Missing, Plot, Table
from rigctl.report.style import BLUE, GREY, grid

from .drawing import CLUSTER_COLOURS, JOIN_COLOURS, Found, as_plane, mean_of, principal_plane
from .pooling import Dataset

_PANELS = {decoding.CONCENTRATIONS: ("3D", "4K"), decoding.ANIMALS: ("3E", "4L")}


def items(data: Dataset, found: Found) -> Iterator[Item]:
    study = data.study
    tasks = decoding.tasks(study.animals)
    if decoding.CONCENTRATIONS not in tasks:
        yield Missing("Figs. 3D and 4K need odors at two concentrations.")
    if decoding.ANIMALS not in tasks:
        yield Missing("Figs. 3B, 3E, 3F and 4L need two animals with the same odors.")
    else:
        yield _odor_space(study)
    if tasks:
        yield from _in_sample(study, tasks, found)
        yield from _held_out(study, tasks, found)


def _odor_space(study: Study) -> Plot:
    figure, axes = grid(2, 2, 3.2, width_ratios=[3, 2])
    by_cluster = np.split(study.q["stacked"].mean(axis=2), 2, axis=-1)
    basis = np.array([by_cluster[k] for k in study.groups])
    for k in study.groups:
        _linked(axes[0, 0], by_cluster[k], basis, [CLUSTER_COLOURS[k]] * len(study.odors))
        _distances(axes[0, 1], by_cluster[k], CLUSTER_COLOURS[k], f", cluster {k + 1}")
    direct = (
        study.q["direct"].sum(axis=2) / np.maximum(study.q["direct"].any(-1).sum(2), 1)[..., None]
    )
    _linked(axes[1, 0], direct, direct, colormaps["turbo"](np.linspace(0, 1, len(study.odors))))
    _distances(axes[1, 1], direct, "black", "")
    as_plane(axes[0, 0], "3B  Q-vectors of each cluster", "Component")
    as_plane(axes[1, 0], "3F  The odor space, by the direct method", "Component")
    caption = "A point is one odor in one animal, averaged over concentrations. Lines join animals."
    return Plot("odor-space", figure, caption)


def _linked(axis: Any, q: Array, basis: Array, colours: Any) -> None:
    plane = np.where(q.any(axis=-1, keepdims=True), principal_plane(q, basis), np.nan)
    axis.add_collection(LineCollection(list(plane.swapaxes(0, 1)), colors=colours, lw=0.6))
    axis.scatter(*plane.reshape(-1, 2).T, s=8, lw=0, c=[*colours] * len(q))


def _distances(axis: Any, q: Array, colour: str, label: str) -> None:
    first, second = np.triu_indices(len(q), 1)
    q = np.where(q.any(axis=-1, keepdims=True), q, np.nan)
    shifts = range(1, min(q.shape[1], 20))
    same = np.linalg.norm(q[first] - q[second], axis=-1)
    rng = np.random.default_rng(0)
    mixed = q[:, rng.permutation(q.shape[1])]
    others = [np.linalg.norm(mixed[first] - np.roll(mixed[second], k, 1), axis=-1) for k in shifts]
    for values, name, style in (
        (same, "same odor", {"alpha": 0.5}),
        (np.array(others), "others", {"histtype": "step"}),
    ):
        if len(known := values[np.isfinite(values)]):
            axis.hist(known, 25, density=True, color=colour, label=name + label, **style)
    axis.set(xlabel="Distance between animals", ylabel="Density")
    axis.legend()


def _in_sample(study: Study, tasks: list[str], found: Found) -> Iterator[Item]:
    (real, shuffled), dims = study.order_scores, list(study.space.embeddings)
    figure, axes = grid(len(tasks), 3, 2.8)
    best = {}
    for (accuracy, error, sizes), task in zip(axes, tasks, strict=True):
        primacy = study.primacy_scores[task]
        for join, colour in JOIN_COLOURS.items():
            for scores, style in ((real, {"label": join}), (shuffled, {"ls": ":"})):
                curve = [scores[task][n, join] for n in dims]
                accuracy.plot(dims, [100 * s.accuracy for s in curve], color=colour, **style)
                error.plot(dims, [s.rmse for s in curve], color=colour, **style)
            curve = [primacy[study.n_dims, f"{join}, p = {p}"] for p in PRIMACY_SIZES]
            sizes.plot(PRIMACY_SIZES, [100 * s.accuracy for s in curve], color=colour)
        best[task] = {
            code: max(score.accuracy for score in scores.values())
            for code, scores in (("order", real[task]), ("primacy", primacy))
        }
        sizes.axhline(100 * best[task]["order"], color=GREY, ls="--", lw=0.8)
        first, second = _PANELS[task]
        percent = {"ylabel": "Correct (%)", "ylim": (0, 102)}
        accuracy.set(title=f"{first}  Order, across {task}", xlabel="Dimensions", **percent)
        error.set(title=f"{first}  Error", xlabel="Dimensions", ylabel="RMSE", ylim=(0, None))
        sizes.set(title=f"{second}  Primacy, across {task}", xlabel="Size of the set", **percent)
        for axis in (accuracy, error, sizes):
            axis.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes[0, 0].legend()
    found["best_in_sample"] = best
    caption = (
        "The paper's scores. They flatter, since the space has seen the test data. Dotted lines "
        f"have shuffled ranks. Primacy is in {study.n_dims} dimensions, and the dashed line is the "
        "best order code."
    )
    yield Plot("decoding", figure, caption)
    rows = [
        {"code": code, "task": task, "n_dims": n, "variant": variant}
        | {"accuracy": score.accuracy, "rmse": score.rmse}
        for code, by_task in (
            ("order", real),
            ("shuffled", shuffled),
            ("primacy", study.primacy_scores),
        )
        for task, scores in by_task.items()
        for (n, variant), score in scores.items()
    ]
    yield Table("decoding", pandas.DataFrame(rows))


def _held_out(study: Study, tasks: list[str], found: Found) -> Iterator[Item]:
    rows = pandas.DataFrame(
        {"code": code, "task": task, "animal": animal.name, "n_dims": n, "variant": variant}
        | {"accuracy": mean_of(result.correct[k]), "shuffled": mean_of(result.shuffled[k])}
        for (code, task), result in study.held_out.items()
        for k, (animal, (n, variant)) in enumerate(zip(study.animals, result.choices, strict=True))
    )
    figure, axes = grid(1, len(tasks), 2.8, sharey=True)
    chance, texts = 1 / len(study.odors), []
    found["held_out"] = {"chance": chance}
    for axis, task in zip(axes[0], tasks, strict=True):
        by_code = dict(list(rows[rows["task"] == task].groupby("code", sort=False)))
        summary: Found = {}
        for place, (code, own) in enumerate(by_code.items()):
            summary[str(code)] = {key: own[key].mean() for key in ("accuracy", "shuffled")}
            for key, shift, colour in (("accuracy", -0.2, BLUE), ("shuffled", 0.2, GREY)):
                label = None if place else key.replace("accuracy", "data")
                axis.bar(place + shift, 100 * own[key].mean(), 0.38, color=colour, label=label)
                axis.plot([place + shift] * len(own), 100 * own[key], "k.", ms=3)
        axis.axhline(100 * chance, color="black", lw=0.6, ls=":")
        axis.set_xticks(range(len(by_code)), list(by_code))
        axis.set(title=f"Held out, across {task}", ylabel="Correct (%)", ylim=(0, 104))
        text = f"Across {task}: " + ", ".join(
            f"{c} {s['accuracy']:.0%}" for c, s in summary.items()
        )
        scores = (by_code[code]["accuracy"].to_numpy() for code in ("order", "primacy"))
        if interval := decoding.difference_interval(*scores):
            low, high = summary["order_minus_primacy"] = interval
            text += f"; order less primacy is {low:.1%} to {high:.1%} (95% interval, by animal)"
        found["held_out"][task] = summary
        texts.append(text + ".")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center")
    caption = f"The scores to quote. Dots are animals, and chance is {chance:.1%}. " + " ".join(
        texts
    )
    yield Plot("held-out", figure, caption)
    yield Table("held-out", rows)
