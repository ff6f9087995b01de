"""The panel of an online analysis that brings none of its own: its headlines, and its graphs."""

import pkgutil
from collections.abc import Iterator

from rigctl.core import registry
from rigctl.errors import explain
from rigctl.online.headlines import headlines_of

from ..state.app_state import AppState
from ..widgets.basic import Choice, Label, Line, row
from ..widgets.charts import Chart
from ..widgets.graphs import draw_graph
from ..widgets.theme import GREY
from .base import Panel


def analysis_panels(app_state: AppState) -> Iterator[tuple[str, Panel]]:
    """Each with the name of its analysis."""
    for name, analysis in registry.online_analyses().items():
        if analysis.panel is None:
            yield name, AnalysisPanel(app_state, name)
        elif analysis.panel:
            yield name, pkgutil.resolve_name(analysis.panel)(app_state)


class AnalysisPanel(Panel):
    def __init__(self, app_state: AppState, name: str) -> None:
        super().__init__(app_state)
        self._name, self._analysis = name, registry.online_analyses()[name]
        self.title = self._analysis.title
        self.headline, self.caption = Label(style="font: bold"), Line(style=f"color: {GREY}")
        self.graph, self.chart = Choice(letters=24), Chart("")
        tools = row("Plot", self.graph, self.caption, grow=self.caption)
        self.stack(tools, self.headline, self.chart.widget, grow=self.chart.widget)

    def refresh(self) -> None:
        shown = self.app_state.view.shown
        if not self.changed("results", shown, self.graph.currentText()):
            return
        summary = shown.results.summary if shown else {}
        self.caption.setText(shown.caption if shown else "")
        self.headline.setText("\n".join(headlines_of(self._name, summary)))
        try:
            graphs = {graph.title: graph for graph in self._analysis.graphs(self._name, summary)}
            self.graph.offer(graphs)
            if graph := graphs.get(self.graph.currentText()):
                draw_graph(self.chart, graph)
            else:
                self.chart.say("Its results appear here, in a run or from a session.")
        except Exception as error:  # a lab's own code must not take the window down
            self.chart.say(explain(error))
