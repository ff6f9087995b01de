"""Draws, moves, finds and imports the ROIs of the session under review."""

from functools import partial
from pathlib import Path

import numpy as np

from rigctl.analysis.imaging import roi_drawing, rois
from rigctl.api.rois import save_rois, set_rois
from rigctl.core.arrays import Array
from rigctl.io.inputs.labels import read_labels

from ..state import roi_tools
from ..state.app_state import AppState
from ..state.reading import SessionView
from ..state.roi_tools import Sketch
from ..widgets.basic import (
    Choice,
    Label,
    Line,
    Number,
    boxed,
    button,
    column,
    enable,
    heading,
    pick,
    row,
)
from ..widgets.charts import Chart, levels_of
from ..widgets.regions import Regions
from ..widgets.theme import GREY, TEXT, VERMILION
from .base import Panel

_TOOLS = {
    "Add": "Click for a disc, or drag around a shape. Scroll to zoom in, and see the numbers.",
    "Move": "Drag an ROI to its new place.",
    "Erase": "Click an ROI, or drag around several.",
}
_RESTING, _STRONGEST = "Resting image", "Strongest response"
_NONE = "Open an imaging session in Review, or save the last 30 s, to edit its ROIs."


class RoiEditor(Panel):
    title = "ROIs"

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state)
        self.chart, self.caption = Chart("ROIs", picture=True), Line(style=f"color: {GREY}")
        self.background, self.tool = Choice(), Choice(_TOOLS)
        self.diameter, self._help = Number(9, 2, 200, "px", 0), Label(style=f"color: {GREY}")
        self.find_more = button("Find automatically", self._find, "Adds to those that are there.")
        self.clear = button("Clear all", lambda: self._change(np.zeros_like(self.labels)))
        self.import_ = button("Import...", self._import, "ImageJ's ROIs, or a label image.")
        self.undo = button("Undo", self._undo)
        self.apply = button("Apply to the session", self._apply, "Its results are made anew.")
        self.export = button(
            "Save as an image...", self._save, "For analysis.glomeruli.rois in a run."
        )
        self._tools = boxed(
            column(
                *(heading("Show"), self.background),
                *(heading("Mouse"), self.tool, self._help, row("Disc", self.diameter)),
                *(heading("All ROIs"), self.find_more, self.import_),
                *(self.clear, self.undo, None, self.apply, self.export),
            )
        )
        self._tools.setFixedWidth(self.apply.sizeHint().width() + 30)
        body = row(self.chart.widget, self._tools, grow=self.chart.widget)
        self.stack(self.caption, body, grow=body)
        self._sketch: Sketch | None = None
        self._sketches: dict[Path, Sketch] = {}
        self._session: Path | None = None
        self._n_behind = 0
        self.chart.on_click(self.click)
        self.chart.on_drag(self.drag, box=False)

    @property
    def labels(self) -> Array:
        assert self._sketch
        return self._sketch.labels

    @property
    def unapplied(self) -> bool:
        return any(sketch.edited for sketch in self._sketches.values())

    def refresh(self) -> None:
        if self.changed("session", shown := self.app_state.view.stored):
            self._load()
        if (sketch := self._sketch) and shown:
            self._draw_background(shown)
        self.caption.setText(shown.caption if shown else "")
        self._help.setText(_TOOLS[self.tool.currentText()])
        enable(sketch, self._tools)
        enable(sketch and not sketch.edited, self.export)
        enable(sketch and sketch.steps, self.undo)
        enable(
            sketch and sketch.edited and len(sketch.ids) and self.app_state.tasks.slow.idle,
            self.apply,
        )

    def click(self, x: float, y: float) -> None:
        if self._sketch and self.tool.currentText() == "Add":
            self._change(rois.with_disc(self.labels, y - 0.5, x - 0.5, self.diameter.value()))
        else:
            self.drag(np.array([[x, y]]))

    def drag(self, path: Array) -> None:
        if self._sketch and (tool := self.tool.currentText()) == "Move":
            self._change(roi_drawing.moved(self.labels, path[0], path[-1]))
        elif self._sketch:
            inside = roi_drawing.lasso(self.labels.shape, path)
            self._change(
                (roi_drawing.added if tool == "Add" else roi_drawing.erased)(self.labels, inside)
            )

    def load(self, path: Path) -> None:
        then = partial(self._change, own_ids=True)
        self.app_state.tasks.reader.do(
            read_labels, path, self.labels.shape, then=then, title="Importing..."
        )

    def _load(self) -> None:
        """What has been drawn outlasts other edits, and a look at another session."""
        shown, before = self.app_state.view.stored, self._session
        arrays = shown.results.arrays if shown else {}
        self._session = shown.path if shown and "resting_image" in arrays else None
        self._sketches = {p: s for p, s in self._sketches.items() if s.edited or p == self._session}
        if not (shown and self._session):
            self._sketch = None
            self.chart.say(_NONE)
            return
        if shown.path != before:
            self.diameter.setValue(rois.mean_diameter(arrays["rois"]))
        if shown.path in self._sketches:
            self._sketches[shown.path].rest_on(arrays["rois"])
        else:
            self._sketches[shown.path] = Sketch(arrays["rois"])
        self._sketch = self._sketches[shown.path]
        names = shown.results.summary["glomeruli"] if "response_maps" in shown.unread else ()
        self.background.offer([_RESTING, *([_STRONGEST] if names else []), *names])

    def _change(self, labels: Array, own_ids: bool = False) -> None:
        if self._sketch and labels.shape == self.labels.shape:
            self._sketch.change(labels, own_ids=own_ids)
            self._draw()

    def _undo(self) -> None:
        if self._sketch and self._sketch.steps:
            self._sketch.undo()
            self._draw()

    def _draw_background(self, shown: SessionView) -> None:
        """The resting image stands in for a response until that has been read."""
        chart, k = self.chart, self.background.currentIndex()
        found = self.of_condition(shown, k - 2 if k > 1 else None) if k else None
        dff = found.get("response_maps") if found else None
        if not self.changed("background", shown, dff is not None and k):
            return
        chart.begin()
        if dff is None:
            chart.image(shown.results.arrays["resting_image"])
        else:
            levels = 0, 100 * levels_of(dff)[1]
            chart.image(100 * dff, colours="cividis", label="dF/F (%)", levels=levels)
        chart.scale_bar(self.labels.shape)
        self._n_behind, self._colour = len(chart.items), VERMILION if dff is None else TEXT
        self._draw()

    def _draw(self) -> None:
        if sketch := self._sketch:
            self.chart.keep(self._n_behind)
            self.chart.add(Regions(sketch.labels, sketch.ids, self._colour))
            self.chart.title.setText(
                f"{len(sketch.ids)} ROIs" + (", not applied yet" if sketch.edited else "")
            )

    def _find(self) -> None:
        labels, path = self.labels, self._session

        def found(more: Array) -> None:
            if self._session == path:  # what was drawn meanwhile must stay
                self._change(more) if self.labels is labels else self._find()

        self.app_state.tasks.reader.do(
            roi_tools.found, labels, path, then=found, title="Finding ROIs..."
        )

    def _import(self) -> None:
        kinds = "ImageJ ROIs, or a label image (*.zip *.roi *.tif *.tiff *.png *.npy *.mat)"
        pick(self, "Import ROIs", self.app_state.folder, self.load, pattern=kinds)

    def _save(self) -> None:
        def write(path: Path) -> None:
            def written(_: None) -> None:
                self.app_state.messages.news = f"Wrote {path}"

            self.app_state.tasks.reader.do(save_rois, self._session, path, then=written)

        near = self.app_state.rig.path.with_name("rois.tif")
        pick(self, "Save the ROIs", near, write, pattern="TIFF (*.tif)", new=True)

    def _apply(self) -> None:
        self.app_state.view.edit("Extracting the ROIs again...", set_rois, self.labels)
