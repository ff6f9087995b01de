"""Read-only tables of text."""

from collections.abc import Sequence

from PyQt5.QtCore import QAbstractTableModel, QModelIndex, Qt
from PyQt5.QtGui import QColor
from PyQt5.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from ..state.app_state import AppState
from ..state.reading import SessionView
from ..widgets.basic import clock, tip
from ..widgets.theme import ERROR, GREY

Row = tuple[tuple[str, ...], str | None]
"""Its cells, and its colour if that is not the usual one."""
_ROOT = QModelIndex()


class _Rows(QAbstractTableModel):
    def __init__(self, headers: Sequence[str]) -> None:
        super().__init__()
        self.headers = headers
        self.rows: Sequence[Row] = []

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
    def rows(self) -> Sequence[Row]:
        return self._rows.rows

    def fill(self, rows: Sequence[Row]) -> None:
        """It stays where it was scrolled to, or follows the end if it was there."""
        if rows != self.rows:
            bar = self.verticalScrollBar()
            same = next(iter(rows), None) == next(iter(self.rows), None)
            place, at_end = bar.value(), same and bar.value() == bar.maximum()
            self._rows.beginResetModel()
            self._rows.rows = rows
            self._rows.endResetModel()
            self.scrollToBottom() if at_end else bar.setValue(place)


class _Trials(Sequence[Row]):
    """A row is put into words only when it is looked at."""

    def __init__(self, shown: SessionView) -> None:
        self._trials, self._starts_s = shown.trials, shown.starts_s

    def __len__(self) -> int:
        return len(self._trials)

    def __getitem__(self, k: int) -> Row:  # type: ignore[override]
        t = self._trials[k]
        verdict: str = t.status
        if t.problems:
            verdict += f": {'; '.join(t.problems)}"
        cells = str(t.index), t.condition, clock(self._starts_s[t.segment] + t.start_s), verdict
        return cells, {"completed": None, "bad": ERROR}.get(t.status, GREY)


class TrialTable(TextTable):
    """Choosing a row makes every panel show that trial."""

    def __init__(self, app_state: AppState, *, reviewing: bool) -> None:
        super().__init__({"Trial": 5, "Condition": 15, "Start": 7, "Verdict": 12})
        self._app_state, self._reviewing = app_state, reviewing
        self._edition: object = None
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # conditions may differ only at the end
        self.selectionModel().selectionChanged.connect(self._chosen)

    def show_trials(self, shown: SessionView | None) -> None:
        edition = (shown.path, len(shown.trials)) if shown and not shown.stored else shown
        if edition != self._edition:
            self._edition = edition
            self.fill(_Trials(shown) if shown else [])
        trial = self._app_state.view.chosen_in(shown)
        if trial is None:
            self.clearSelection()
        elif not self.selectionModel().isRowSelected(trial, _ROOT):
            self.selectRow(trial)

    def _chosen(self) -> None:
        for index in self.selectionModel().selectedRows():
            self._app_state.view.review(self._reviewing)
            self._app_state.view.trial = index.row()
