"""What the figures share."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterMathtext, NullFormatter

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#777777"

RC: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "savefig.dpi": 110,
    # Text stays text in vector files, so that a drawing program can edit it.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "svg.hashsalt": "rigctl",
    "text.parse_math": False,  # odor names are text, dollar signs included
}


def grid(rows: int, columns: int, row_height: float = 2.6, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(10, rows * row_height + 0.3), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def plain_log_ticks(figure: Figure) -> None:
    """Their usual labels are mathematics, which `RC` would print letter for letter."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter("{x:g}")
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            low, high = sorted(axis.get_view_interval())
            axis.set_minor_formatter("{x:g}" if high < 10 * low else NullFormatter())


def mosaic(layout: str, solid: str = "", row_height: float = 2.6) -> tuple[Figure, dict[str, Any]]:
    """Panels by their letters. Those in `solid` are three-dimensional."""
    figure = Figure(figsize=(10, (layout.count(";") + 1) * row_height + 0.3), layout="constrained")
    options: dict[Any, Any] = {key: {"projection": "3d", "computed_zorder": False} for key in solid}
    return figure, figure.subplot_mosaic(layout, per_subplot_kw=options)
