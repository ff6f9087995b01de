"""Read-only tables of text."""

from collections.abc import Sequence

from PyQt5.QtCore import QAbstractTableModel, QModelIndex, Qt
from PyQt5.QtGui import QColor
from PyQt5.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from .desk import Desk
from .reading import Shown
from .theme import ERROR, GREY
from .widgets import clock, tip

Row = tuple[tuple[str, ...], str | None]
"""Its cells, and its colour if that is not the usual one."""
_ROOT = QModelIndex()


class _Rows(QAbstractTableModel):
    def __init__(self, headers: Sequence[str]) -> None:
        super().__init__()
        self.headers, self.rows = headers, list[Row]()

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:
        return len(self.rows)

    def columnCount(self, parent: QModelIndex = _ROOT) -> int:
        return len(self.headers)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> object:
        across = orientation == Qt.Orientation.Horizontal
        return self.headers[section] if across and role == Qt.ItemDataRole.DisplayRole else None

    def data(self, index: QModelIndex, role: int = 0) -> object:
        cells, colour = self.rows[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            return cells[index.column()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return tip(cells[index.column()])
        return QColor(colour) if colour and role == Qt.ItemDataRole.ForegroundRole else None


class TextTable(QTableView):
    def __init__(self, columns: dict[str, int], *, wrap: bool = False) -> None:
        """`columns` holds their widths in letters. The last takes what is left."""
        super().__init__()
        self._rows = _Rows(list(columns))
        self.setModel(self._rows)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setShowGrid(False)
        self.setWordWrap(wrap)
        if wrap:
            self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 5)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        for k, letters in enumerate(columns.values()):
            self.setColumnWidth(k, letters * self.fontMetrics().horizontalAdvance("0") + 8)

    @property
    def rows(self) -> list[Row]:
        return self._rows.rows

    def fill(self, rows: list[Row]) -> None:
        """It stays where it was scrolled to, or follows the end if it was there."""
        if rows != self.rows:
            bar = self.verticalScrollBar()
            place, at_end = bar.value(), bar.value() == bar.maximum() and rows[:1] == self.rows[:1]
            self._rows.beginResetModel()
            self._rows.rows = rows
            self._rows.endResetModel()
            self.scrollToBottom() if at_end else bar.setValue(place)


class TrialTable(TextTable):
    """Choosing a row makes every panel show that trial."""

    def __init__(self, desk: Desk, *, reviewing: bool) -> None:
        super().__init__({"Trial": 4, "Condition": 15, "Start": 6, "Verdict": 12})
        self._desk, self._reviewing = desk, reviewing
        self._shown: Shown | None = None
        self.selectionModel().selectionChanged.connect(self._chosen)

    def show_trials(self, shown: Shown | None) -> None:
        before, self._shown = self._shown, shown
        if (shown and shown.trials) != (before and before.trials):
            colours = {"completed": None, "bad": ERROR}
            rows: list[Row] = []
            starts_s = shown.starts_s if shown else []
            for t in shown.trials if shown else ():
                verdict = t.status + f": {'; '.join(t.problems)}" * bool(t.problems)
                cells = str(t.index), t.condition, clock(starts_s[t.segment] + t.start_s), verdict
                rows.append((cells, colours.get(t.status, GREY)))
            self.fill(rows)
        trial = self._desk.chosen_in(shown)
        if trial is None:
            self.clearSelection()
        elif not self.selectionModel().isRowSelected(trial, _ROOT):
            self.selectRow(trial)

    def _chosen(self) -> None:
        for index in self.selectionModel().selectedRows():
            self._desk.review(self._reviewing)
            self._desk.trial = index.row()
