"""Figs. 4G-J: receptors that are in no primacy set."""

from collections.abc import Iterator

import numpy as np
import pandas

from rigctl.analysis.order_code import nulls
from rigctl.report.items import Item, Missing, Plot, Table
from rigctl.report.style import BLUE, GREEN, GREY, grid

from .drawing import Found, mean_of
from .pooling import Dataset


def items(data: Dataset, found: Found) -> Iterator[Item]:
    study = data.study
    size = study.options.primacy_size
    if not study.null_counts:
        yield Missing(f"Figs. 4G-J need a cluster with over {size} glomeruli in one animal.")
        return
    rows = pandas.DataFrame(
        {"animal": study.animals[a].name, "cluster": k + 1, "observed": counts.observed}
        | {"shuffled": counts.shuffled.mean(), "shuffled_sd": counts.shuffled.std()}
        | {"projected": counts.projected, "p": counts.p}
        for (a, k), counts in study.null_counts.items()
    )
    figure, ((bars, test),) = grid(1, 2, 3.3, width_ratios=[3, 1.3])
    for k, (name, colour) in enumerate(
        (("observed", BLUE), ("shuffled", GREY), ("projected", GREEN))
    ):
        spread = 100 * rows["shuffled_sd"] if name == "shuffled" else None
        places = np.arange(len(rows)) + 0.27 * (k - 1)
        bars.bar(places, 100 * rows[name], 0.25, yerr=spread, color=colour, label=name)
    labels = [f"{row.animal}, {row.cluster}" for row in rows.itertuples()]
    bars.set_xticks(
        range(len(rows)), labels, **({"rotation": 45, "ha": "right"} if len(rows) > 6 else {})
    )
    bars.set(title="4G-J  Null receptors", xlabel="Animal, cluster", ylabel="Never primary (%)")
    bars.margins(y=0.2)
    bars.legend(ncols=3, loc="upper right")

    hull = study.hull
    test.hist(100 * hull.surrogates, color=GREY, label="hull-free")
    test.axvline(100 * hull.observed, ymax=0.75, color=BLUE, label="observed")
    test.set(
        title="Against surrogates", xlabel="Never primary (%)", ylabel="Surrogates", xlim=(0, None)
    )
    test.margins(y=0.35)
    test.legend(loc="upper right")
    repeated = [halves for halves in data.halves if halves.size]
    reliability = mean_of([nulls.reliability(odd, even, size) for odd, even in repeated])
    found["null_receptors"] = {
        "observed": hull.observed,
        "surrogates": hull.surrogates.mean(),
        "p": hull.p,
        "passed": hull.passed,
        "amplitude_noise": hull.amplitude_noise,
        "latency_noise": hull.latency_noise,
        "split_half_reliability": reliability,
    }
    caption = (
        f"Primacy sets hold {size} glomeruli of each cluster. The paper's test, which noise alone "
        f"can pass, has p < {nulls.SIGNIFICANCE} in {(rows['p'] < nulls.SIGNIFICANCE).sum()} of "
        f"{len(rows)}. In all, {hull.observed:.1%} are never primary, against "
        f"{hull.surrogates.mean():.1%} in equally noisy populations without a hull (p = "
        f"{hull.p:.2g}). A hull needs p < {nulls.SIGNIFICANCE} and under half as many, so this is "
        f"{'' if hull.passed else 'no '}evidence of one."
    )
    if np.isfinite(reliability):
        caption += f" Odd and even trials share {reliability:.0%} of a primacy set."
    yield Plot("null-receptors", figure, caption)
    yield Table("null-receptors", rows)
