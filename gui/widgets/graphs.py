"""Draws a `Graph` on a chart."""

from rigctl.model.graphs import Graph

from .charts import Chart
from .theme import CYCLE


def draw_graph(chart: Chart, graph: Graph) -> None:
    chart.begin(graph.x_label, graph.y_label)
    labels = list(dict.fromkeys(curve.label for curve in graph.curves))
    for curve in graph.curves:
        colour = CYCLE[labels.index(curve.label) % len(CYCLE)]
        draw = chart.dots if curve.points else chart.line
        draw(curve.x, curve.y, colour, curve.label)
    chart.view.enableAutoRange()
