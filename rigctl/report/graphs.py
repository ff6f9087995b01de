"""Draws `Graph` objects, three to a row."""

import math
from collections.abc import Sequence
from itertools import cycle

from matplotlib.figure import Figure

from rigctl.model.graphs import Graph

from .style import BLUE, GREEN, GREY, ORANGE, RED, grid


def draw_graphs(graphs: Sequence[Graph]) -> Figure:
    columns = min(len(graphs), 3)
    figure, axes = grid(math.ceil(len(graphs) / columns), columns)
    for axis in axes.flat[len(graphs) :]:
        axis.remove()
    for axis, graph in zip(axes.flat, graphs, strict=False):
        labels = dict.fromkeys(curve.label for curve in graph.curves)
        colours = dict(zip(labels, cycle((BLUE, ORANGE, GREEN, RED, GREY, "black"))))
        in_legend = set()
        for curve in sorted(graph.curves, key=lambda curve: curve.points):
            label = None if curve.label in in_legend else curve.label
            in_legend.add(curve.label)
            style = "o" if curve.points else "-"
            axis.plot(curve.x, curve.y, style, color=colours[curve.label], label=label, ms=4)
        if any(curve.points for curve in graph.curves):
            axis.update_datalim([(0, 0)])
            axis.autoscale_view()
        axis.set(title=graph.title, xlabel=graph.x_label, ylabel=graph.y_label)
        if len(labels) > 1:
            axis.legend()
    return figure
