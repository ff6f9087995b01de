"""Guides the user through the commissioning procedures, and shows their plots and verdicts."""

from pathlib import Path

from rigctl.api.commissioning import write_report
from rigctl.model.commissioning import Record

from ..state import reading
from ..state.app_state import AppState
from ..state.reading import Check
from ..widgets.basic import Choice, Label, boxed, button, column, enable, reveal, row
from ..widgets.charts import Chart
from ..widgets.graphs import draw_graph
from ..widgets.theme import ERROR, GREY, YELLOW
from .base import Panel
from .tables import Row, TextTable


class CommissionPanel(Panel):
    title = "Commission"

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state)
        self.table = TextTable({"Procedure": 11, "Last result": 10})
        self.findings = TextTable({"Place": 14, "Finding": 10}, wrap=True)
        self.about, self.graph, self.chart = Label(style=f"color: {GREY}"), Choice(), Chart("")
        self.one = button("Run this one", lambda: self._queue([self._chosen]))
        self.all = button("Run all", lambda: self._queue(self._checks))
        self.instructions = Label(style=f"color: {YELLOW}; font: bold")
        self.go = button("It is done: go on", self._go)
        skip = button("Skip it", lambda: self._next(self._waiting[1:]))
        cancel = button("Cancel", lambda: self._next([]))
        self._guide = boxed(row(self.instructions, self.go, skip, cancel, grow=self.instructions))
        self.show_report = button("Open the report", lambda: reveal(self.report))
        buttons = row(self.one, self.all), self.show_report
        left = boxed(column(self.table, *buttons, self.about, grow=self.table))
        left.setFixedWidth(42 * self.fontMetrics().horizontalAdvance("0"))
        right = column(row("Plot", self.graph, grow=self.graph), self.chart.widget, self.findings)
        right.setStretch(1, 3)
        right.setStretch(2, 2)
        self.stack(self._guide, body := row(left, right, grow=right), grow=body)
        self._checks: list[Check] = []
        self._waiting: list[Check] = []
        self._followed: set[str] = set()
        self._latest = ""
        self._unreported: list[Record] = []
        self.report: Path | None = None

    def rig_changed(self) -> None:
        self._checks, self._waiting = [], []
        self._write_report()

    def refresh_controls(self) -> None:
        if self.changed("interrupted", self.app_state.n_stops, self.app_state.run):
            self._waiting = []  # the animal may be back, so instructions must be given anew
        if not (
            self._waiting or self.app_state.tasks.rig.doing
        ):  # done, stopped, cancelled or failed
            self._write_report()

    def refresh(self) -> None:
        app_state, engine = self.app_state, self.app_state.rig.engine
        if self.changed("rig", id(engine and engine.rig)) and engine:
            args = engine.rig, app_state.rig.path, engine.simulated
            app_state.tasks.reader.do(
                reading.procedures, *args, then=self._list, topic="procedures"
            )
        self.table.fill([_row(check) for check in self._checks])
        self._guide.setVisible(bool(self._waiting))
        chosen = self._chosen
        enable(app_state.ready and not self._waiting and chosen and not chosen.lacks, self.one)
        enable(app_state.ready and not self._waiting and self._checks, self.all)
        enable(app_state.ready, self.go)
        enable(self.report, self.show_report)
        if self.changed("chosen", id(chosen), self.graph.currentText()):
            self._show(chosen)

    @property
    def _chosen(self) -> Check | None:
        rows = [index.row() for index in self.table.selectionModel().selectedRows()]
        return self._checks[rows[0]] if rows and rows[0] < len(self._checks) else None

    def _list(self, checks: list[Check]) -> None:
        self._checks, names = checks, [check.name for check in checks]
        self.table.fill([_row(check) for check in checks])
        self.table.selectRow(names.index(self._latest) if self._latest in names else 0)

    def _show(self, check: Check | None) -> None:
        record = check.record if check else None
        needs = f" It needs {check.lacks}." if check and check.lacks else ""
        self.about.setText(check.about + needs if check else "")
        self.findings.fill(
            [
                ((f.place, f.text if f.ok else f"PROBLEM: {f.text}"), None if f.ok else ERROR)
                for f in (record.findings if record else ())
            ]
        )
        graphs = {graph.title: graph for graph in record.graphs} if record else {}
        self.graph.offer(graphs)
        if not (graph := graphs.get(self.graph.currentText())):
            unrun = (
                "Run it to see its plots." if self.app_state.rig.engine else "Connect a rig first."
            )
            self.chart.say("It has no plot." if record else unrun)
            return
        draw_graph(self.chart, graph)

    def _queue(self, checks: list[Check | None] | list[Check]) -> None:
        self._followed.clear()
        self._next([check for check in checks if check and not check.lacks])

    def _next(self, checks: list[Check]) -> None:
        self._waiting = checks
        if checks and checks[0].instructions in self._followed:
            self._go()
        elif checks:
            self.instructions.setText(f"Before {checks[0].name}: {checks[0].instructions}")
            self.app_state.wanted.emit(self.title)

    def _go(self) -> None:
        (check, *rest), self._waiting = self._waiting, []
        app_state, stops = self.app_state, self.app_state.n_stops
        self._followed.add(check.instructions)
        self._of = app_state.rig.path, app_state.rig.engine.rig.name if app_state.rig.engine else ""

        def done(records: list[Record]) -> None:
            self._latest, app_state.messages.news = check.name, records[0].verdict
            app_state.messages.add_to_log(app_state.messages.news)
            self._unreported += records
            self._next(rest if app_state.n_stops == stops else [])

        title = f"Commissioning: {check.name}"
        if rest:
            title += f", and then {len(rest)} more"
        app_state.rig.command(
            lambda rig: rig.commission([check.name], app_state.rig.path), title, done
        )

    def _write_report(self) -> None:
        def written(path: Path) -> None:
            self.report = path
            self.app_state.messages.add_to_log(f"Wrote {path}")

        if found := self._unreported:
            self._unreported = []
            self.app_state.tasks.slow.do(
                write_report, *self._of, found, then=written, title="Making the report..."
            )


def _row(check: Check) -> Row:
    if not (record := check.record):
        return (check.name, "not for this rig yet" if check.lacks else "not run yet"), GREY
    verdict = f"{'passed' if record.passed else 'FAILED'}, {record.when:%Y-%m-%d %H:%M}"
    return (check.name, verdict), None if record.passed else ERROR
