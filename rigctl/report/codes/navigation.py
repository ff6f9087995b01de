"""The figures of Victor et al. (2019), for measured or synthetic plumes."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
import pandas
from matplotlib import colormaps
from matplotlib.colors import LogNorm

from rigctl.analysis.navigation_code import Ensemble, Environment
from rigctl.analysis.navigation_code.comparison import Method
from rigctl.analysis.navigation_code.environments import Grid
from rigctl.report.items import Finding, Item, Plot, Table
from rigctl.report.style import BLUE, GREY, RED, grid

from . import code_curves as curves
from .code_curves import BITS, STYLES

_MOST_WORDS = 32
_COST = "Bits in the code"
_SYMBOLS = (
    "Filled symbols stand at log2 of the number of words, and open ones at the words' entropy, "
    "which is what they cost once compressed."
)


def items(environments: Sequence[Environment], method: Method) -> Iterator[Item]:
    tables, cuts, found = [], [], {}
    for environment in environments:
        name = environment.name
        by_grid = {
            label: each.compare(sweeps=k == 0, method=method)
            for k, (label, each) in enumerate(environment.grids.items())
        }
        label, main = next(iter(environment.grids.items()))
        tables += [table.assign(environment=name, grid=g) for g, table in by_grid.items()]
        cuts.append(_cut_table(main).assign(environment=name))
        found[name] = {
            "synthetic": environment.is_synthetic,
            "locations": main.labels,
            "grids": {g: curves.summary(table) for g, table in by_grid.items()},
        }
        title = f"{name}, {len(main.labels)} locations"
        yield Finding("method", method, f"{title}: {curves.sentence(by_grid[label])}.")
        if environment.pictures is not None:
            yield _pictures(environment)
        yield _cuts(name, cuts[-1])
        yield _information(name, by_grid[label])
        yield _distributions(name, environment.grids.get("narrow", main))
        yield _hill_constant(name, by_grid[label])
    table = pandas.concat(tables)
    lines = table.grid.str.startswith(("across", "along"))
    if len(tables) > 1:
        yield _grids("fig6-grids", "As Fig. 6: each environment and grid.", table[~lines])
    if lines.any():
        yield _grids("fig7-lines", "As Fig. 7: lines across and along the flow.", table[lines])
    yield Table("information", table.set_index(["environment", "grid"]).reset_index())
    yield Table("cuts", pandas.concat(cuts).set_index("environment").reset_index())
    yield Finding("navigation", found)


def _cut_table(main: Grid) -> pandas.DataFrame:
    ensemble, n_words = Ensemble(main.samples[0]), range(2, _MOST_WORDS + 1)
    codes = {
        "optimal": ensemble.optimal(n_words),
        "hill": map(ensemble.hill, n_words),
        "equalised": map(ensemble.equalised, n_words),
    }
    rows = [
        (name, n, *cut)
        for name, each in codes.items()
        for n, code in zip(n_words, each, strict=True)
        for cut in zip(count(1), code.cuts, code.quantiles)
    ]
    return pandas.DataFrame(rows, columns=["code", "n_words", "cut", "concentration", "quantile"])


def _pictures(environment: Environment) -> Plot:
    assert environment.pictures is not None
    figure, axes = grid(1, 2, 2.9, sharey=True)
    pictures, step = np.moveaxis(environment.pictures, -1, 0), environment.picture_step
    top = max(float(np.nanquantile(pictures, 0.999)), 1e-100)
    extent = np.array([0, pictures.shape[2], pictures.shape[1], 0]) * step - step / 2
    colours, norm = colormaps["magma"].with_extremes(bad=GREY), LogNorm(top / 300, top)
    for axis, picture, title in zip(axes[0], pictures, ("One frame", "Mean"), strict=True):
        image = axis.imshow(picture.clip(min=top / 300), cmap=colours, norm=norm, extent=extent)
        axis.set(title=title, xlabel="Column")
    marks = {"full": {"c": "white", "s": 5}, "narrow": {"c": "cyan", "marker": "+", "lw": 0.8}}
    marks["wide"] = {"facecolors": "none", "edgecolors": "lime", "s": 45, "lw": 0.8}
    for label, each in environment.grids.items():
        if label in marks and each.points is not None:
            axes[0, 1].scatter(*each.points.T[::-1], **marks[label])
    axes[0, 0].set_ylabel("Row")
    figure.colorbar(image, ax=axes, label="Concentration", shrink=0.8)
    figure.suptitle(environment.name)
    return Plot(
        f"fig2-{environment.name}",
        figure,
        "As Fig. 2 of Victor et al. (2019): the plume, with the full grid (dots), the narrow one "
        "(crosses) and the wide one (rings). Obscured pixels are grey, and are left out.",
    )


def _cuts(name: str, cuts: pandas.DataFrame) -> Plot:
    figure, axes = grid(1, 3, 3.2, sharey=True)
    for axis, (code, style) in zip(axes[0], STYLES.items(), strict=True):
        rows = cuts[cuts.code == code]
        axis.plot(rows["quantile"], rows.n_words, "|", color=style["color"], ms=4.5, mew=1.4)
        axis.set(title=style["label"], xlabel="Quantile of concentration", xlim=(-0.01, 1.01))
    axes[0, 0].set(ylabel="Words", ylim=(_MOST_WORDS + 1, 1), yticks=[2, 4, 8, 16, 24, 32])
    figure.suptitle(name)
    caption = "As Fig. 4: where each code cuts. The width of a word is how often it is used."
    return Plot(f"fig4-{name}", figure, caption)


def _information(name: str, table: pandas.DataFrame) -> Plot:
    figure, axes = grid(1, 3, 3, sharey=True)
    first, second, third = axes[0]
    curves.three_codes(first, table[table.code != "hill"])
    best = table[table.code == "optimal"]
    first.plot(np.log2(best.n_words), best.heldout_bits, "x", color=RED, ms=4, label="Held out")
    for n, rows in table[table.code.isin(["optimal", "penalised"])].groupby("n_words"):
        path = rows.sort_values("penalty")
        colour = colormaps["viridis"](np.log2(rows.n_words.iloc[0]) / 6.5)
        second.plot(path.entropy_bits, path.raw_bits, ".-", c=colour, ms=3, label=n)
    second.plot(best.entropy_bits, best.raw_bits, "o", mfc="none", color="black", ms=5)
    curves.three_codes(third, table)
    first.set(title="Optimal and equalised", xlabel=_COST, ylabel=BITS)
    second.set(title="Penalties -4 to 0.8, uncorrected", xlabel="Entropy of the words (bits)")
    third.set(title="With the Hill code", xlabel=_COST)
    first.legend(handles=[first.lines[k] for k in (0, -2, -1)], loc="lower right")
    second.legend(title="Words", ncols=2, loc="lower right")
    third.legend(loc="lower right")
    figure.suptitle(name)
    return Plot(
        f"fig5-{name}",
        figure,
        f"As Fig. 5. {_SYMBOLS} {curves.CORRECTION} Crosses judge the optimal cuts from one half "
        "of the time on the other. Rings mark no penalty.",
    )


def _grids(name: str, caption: str, table: pandas.DataFrame) -> Plot:
    panels = list(table.groupby(["environment", "grid"], sort=False))
    figure, axes = grid(-(-len(panels) // 3), min(3, len(panels)), 2.1, sharex=True)
    for axis, (labels, rows) in zip(axes.flat, panels, strict=False):
        curves.three_codes(axis, rows)
        axis.set_title(": ".join(map(str, labels)).removesuffix(": all"), fontsize=9)
    for axis in axes.flat[len(panels) :]:
        axis.set_axis_off()
    for axis in axes[-1]:
        axis.set_xlabel(_COST)
    figure.supylabel(BITS, fontsize=9)
    axes[0, 0].legend(loc="lower right")
    return Plot(name, figure, f"{caption} {_SYMBOLS} A movie's five jitters are averaged.")


def _distributions(name: str, each: Grid) -> Plot:
    shown = np.unique(np.linspace(0, len(each.labels) - 1, 16).round().astype(int))
    rows = [row[~np.isnan(row)] for row in (each.samples[0][k] for k in shown)]
    limits = np.array([np.quantile(row, (0.001, 0.995)) for row in rows])
    bins = np.clip(np.sqrt(min(map(len, rows))).astype(int), 10, 80)
    edges = np.histogram_bin_edges(limits, bins)
    figure, axes = grid(-(-len(rows) // 4), min(4, len(rows)), 1.5, sharex=True, sharey=True)
    for axis, row, k in zip(axes.flat, rows, shown, strict=False):
        axis.stairs(np.histogram(row, edges)[0] / len(row), edges, fill=True, color=BLUE)
        axis.set_title(each.labels[k], fontsize=8)
    for axis in axes.flat[len(rows) :]:
        axis.set_axis_off()
    for axis in axes[-1]:
        axis.set_xlabel("Concentration")
    axes[0, 0].set_yscale("log")
    axes[0, 0].minorticks_off()
    figure.supylabel("Share of samples", fontsize=9)
    figure.suptitle(name)
    caption = f"As Fig. 8: the distribution of concentration at {len(rows)} locations."
    return Plot(f"fig8-{name}", figure, caption)


def _hill_constant(name: str, table: pandas.DataFrame) -> Plot:
    figure, axes = grid(1, 2, 3, sharey=True)
    left, right = axes[0]
    hills = table[table.code.isin(["hill", "shifted hill"])].sort_values(
        "hill_factor", kind="stable"
    )
    for _, rows in hills.groupby("hill_factor"):
        factor = rows.hill_factor.iloc[0]
        colour = colormaps["plasma"](0.45 - np.log2(factor) / 7)
        curves.by_words(left, rows, color=colour, marker=".", label=f"{factor:g}")
    for code in ("optimal", "equalised"):
        curves.by_words(left, table[table.code == code], ls="--", **STYLES[code])
    for n, style in ((2, ":"), (4, "--"), (16, "-")):
        rows = hills[hills.n_words == n]
        right.plot(
            rows.hill_factor, rows.information_bits, f"s{style}", c=GREY, ms=4, label=f"{n} words"
        )
    left.set(xlabel=_COST, ylabel=BITS)
    left.update_datalim([(1, 0)])
    left.legend(title="Hill constant / mean", ncols=3, loc="lower right", fontsize=8)
    right.set(xscale="log", xlabel="Hill constant / mean concentration")
    right.set_xticks([0.125, 0.25, 0.5, 1, 2, 4, 8], ["1/8", "1/4", "1/2", "1", "2", "4", "8"])
    right.minorticks_off()
    right.legend(loc="lower center", ncols=3)
    figure.suptitle(name)
    caption = "As Fig. 9: the Hill code, when its half-saturation misses the mean concentration."
    return Plot(f"fig9-{name}", figure, caption)
