"""Figs. 2J-L, S2 and S3: waves of activation and their Q-vectors."""

from collections.abc import Iterator

import numpy as np
import pandas

from rigctl.analysis.order_code import Study
from rigctl.analysis.order_code.vectors import ranks, unit
from rigctl.analysis.order_code.waves import explained_variance
from rigctl.report.items import Item, Plot, Table
from rigctl.report.style import GREY, grid

from .drawing import CLUSTER_COLOURS, Found, as_plane, mean_of, principal_plane
from .pooling import Dataset

_TITLES = {"observed": "S2  Data", "rank_shuffle": "S2  Ranks shuffled"}
_TITLES["joint_shuffle"] = "S3  Odors shuffled"
_LABELS = {
    "observed": "data",
    "projection": "data, by\nprojection",
    "rank_shuffle": "ranks\nshuffled",
    "joint_shuffle": "odors\nshuffled",
}


def items(data: Dataset, found: Found) -> Iterator[Item]:
    yield _examples(data.study)
    yield _vectors(data.study, found)
    yield _tests(data.study, found)
    q, study = data.study.q["direct"], data.study
    rows = [
        {"animal": animal.name, "odor": odor.name, "concentration": strength}
        | {f"q{d + 1}": value for d, value in enumerate(q[a, k, level])}
        for a, animal in enumerate(study.animals)
        for k, odor in enumerate(study.odors)
        for level, strength in enumerate(odor.at)
        if q[a, k, level].any()
    ]
    yield Table("q-vectors", pandas.DataFrame(rows))


def _examples(study: Study) -> Plot:
    """Odors that many glomeruli of each cluster answer, each in the plane of its own Q-vectors."""
    answered = [np.isfinite(study.latency_s[rows]).mean(axis=0) for rows in study.groups.values()]
    figure, axes = grid(1, 4, 2.7)
    for axis, odor in zip(axes[0], np.argsort(-np.min(answered, axis=0)), strict=False):
        own = [q[odor] for q in study.cluster_q.values()]
        plane = np.linalg.qr(np.column_stack([np.eye(study.n_dims)[0], sum(map(unit, own))]))[0]
        plane *= np.where([plane[0, 0] < 0, sum(map(unit, own)) @ plane[:, 1] < 0], -1, 1)
        for (k, rows), q in zip(study.groups.items(), own, strict=True):
            points, latency_s = study.coordinates[rows] @ plane, study.latency_s[rows, odor]
            early = 1 - ranks(latency_s) / (np.isfinite(latency_s).sum() + 1)
            shade = np.where(np.isnan(latency_s), 0, early)
            axis.scatter(*points.T, s=9, lw=0, color="#e4e4e4")
            axis.scatter(*points.T, s=11, lw=0, color=CLUSTER_COLOURS[k], alpha=shade, zorder=2)
            arrow = 0.4 * unit(q) @ plane
            axis.arrow(*points.mean(axis=0), *arrow, width=0.015, color="black", zorder=3)
        axis.set(title=f"2J  {study.odors[odor].name}", xticks=[], yticks=[])
        axis.title.set_fontsize(8)
        axis.set_aspect("equal", adjustable="datalim")
    caption = (
        "Earlier glomeruli are darker, and silent ones grey. Arrows are each cluster's Q-vector. "
        "Dimension 1 runs across; up is the rest of the odor's direction. Animals are ranked "
        "together."
    )
    return Plot("waves", figure, caption)


def _vectors(study: Study, found: Found) -> Plot:
    figure, ((plane, variance),) = grid(1, 2, 3.2)
    basis, five = np.concatenate(list(study.cluster_q.values())), {}
    for k, q in study.cluster_q.items():
        style = {"color": CLUSTER_COLOURS[k], "label": f"cluster {k + 1}"}
        shares = explained_variance(q)
        plane.plot(*principal_plane(q, basis).T, ".", **style)
        variance.plot(np.arange(len(shares)) + 1, 100 * shares, "o-", ms=3, **style)
        five[str(k + 1)] = shares[:5][-1]
    as_plane(plane, "2K  Q-vectors of all odors", "Component")
    variance.set(
        title="2L  Their variance", xlabel="Components", ylabel="Explained (%)", ylim=(0, 102)
    )
    variance.legend()
    found["variance_in_5_components"] = five
    shares_text = " and ".join(f"{share:.0%}" for share in five.values())
    return Plot("q-space", figure, f"Five components hold {shares_text} of the variance.")


def _tests(study: Study, found: Found) -> Plot:
    figure, axes = grid(1, 4, 2.7, width_ratios=[1, 1, 1, 1.5])
    r = {name: mean_of([t.mean for t in tests.values()]) for name, tests in study.waves.items()}
    for axis, (name, title) in zip(axes[0], _TITLES.items(), strict=False):
        tests = study.waves[name].values()
        x, y = (
            np.concatenate(
                [getattr(t, k)[:, np.isfinite(t.correlation[-1])].ravel() for t in tests]
            )
            for k in ("predicted", "observed")
        )
        counts = np.histogram2d(y, x, 12, [(0, 1), (0, 1)])[0]
        counts /= np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axis.imshow(counts, origin="lower", extent=(0, 1, 0, 1), cmap="Greys", vmin=0, vmax=0.4)
        axis.set(title=f"{title}, r = {r[name]:.2f}", xlabel="Predicted rank")
        axis.title.set_fontsize(9)
    axes[0, 0].set(ylabel="Observed rank")
    last, rng = axes[0, 3], study.options.rng("jitter")
    for place, tests_by_cluster in enumerate(study.waves.values()):
        for k, test in tests_by_cluster.items():
            by_odor = [mean_of(column) for column in test.correlation.T]
            x = place + 0.36 * (k - 0.5) + rng.uniform(-0.12, 0.12, len(by_odor))
            last.plot(x, by_odor, ".", ms=2.5, color=CLUSTER_COLOURS[k])
    last.axhline(0, color=GREY, lw=0.5)
    last.set_xticks(range(len(study.waves)), [_LABELS[name] for name in study.waves], fontsize=8)
    last.set(title="Each odor and cluster", ylabel="r")
    found["wave_correlation"] = r
    caption = (
        "Q-vectors from half of a cluster predict the ranks of the other half. Ranks run from 0 "
        "(first) to 1; silent glomeruli share one. Shuffling each glomerulus's odors keeps "
        "amplitudes with their latencies, and the space is embedded anew."
    )
    return Plot("wave-tests", figure, caption)
