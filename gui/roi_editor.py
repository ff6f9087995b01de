"""Draws, moves, finds and imports the ROIs of the session under review."""

from pathlib import Path

import numpy as np

from rigctl.analysis import rois
from rigctl.analysis.arrays import Array
from rigctl.api.rois import save_rois, set_rois
from rigctl.exchange.labels import read_labels

from . import roi_tools
from .charts import Chart, levels_of, outlines
from .desk import Desk
from .panel import Panel
from .theme import GREY, TEXT, VERMILION
from .widgets import Choice, Label, Line, Number, boxed, button, column, enable, heading, pick, row

_TOOLS = {
    "Add": "Click for a disc, or drag around a shape. Scroll to zoom in, and see the numbers.",
    "Move": "Drag an ROI to its new place.",
    "Erase": "Click an ROI, or drag around several.",
}
_RESTING, _STRONGEST = "Resting image", "Strongest response"
_NONE = "Open an imaging session in Review, or save the last 30 s, to edit its ROIs."
_UNDO_STEPS = 30


class RoiEditor(Panel):
    title = "ROIs"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.chart, self.caption = Chart("ROIs", picture=True), Line(style=f"color: {GREY}")
        self.background, self.tool = Choice(), Choice(_TOOLS)
        self.diameter, self._help = Number(9, 2, 200, "px", 0), Label(style=f"color: {GREY}")
        self.find_more = button("Find automatically", self._find, "Adds to those that are there.")
        self.clear = button("Clear all", lambda: self._change(0 * self.labels))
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
        self._history: list[Array] = []
        self._images: dict[str, Array] = {}
        self._applied: Array | None = None
        self._session: Path | None = None
        self._drafts: dict[Path, list[Array]] = {}
        self._highest = 0
        self.chart.on_click(self.click)
        self.chart.on_drag(self.drag, box=False)
        self.background.currentTextChanged.connect(self._draw)

    @property
    def labels(self) -> Array:
        return self._history[-1]

    @property
    def unapplied(self) -> bool:
        return self._edited or bool(self._drafts)

    def refresh(self) -> None:
        if self.changed("session", shown := self.desk.stored):
            self._load()
        self.caption.setText(shown.caption if shown else "")
        self._help.setText(_TOOLS[self.tool.currentText()])
        enable(self._history, self._tools)
        enable(not self._edited, self.export)
        enable(len(self._history) > 1, self.undo)
        enable(self._edited and self.labels.any() and self.desk.slow.idle, self.apply)

    def click(self, x: float, y: float) -> None:
        if self._history and self.tool.currentText() == "Add":
            self._change(rois.with_disc(self.labels, y - 0.5, x - 0.5, self.diameter.value()))
        else:
            self.drag(np.array([[x, y]]))

    def drag(self, path: Array) -> None:
        if self._history and (tool := self.tool.currentText()) == "Move":
            self._change(roi_tools.moved(self.labels, path[0], path[-1]))
        elif self._history:
            inside = roi_tools.lasso(self.labels.shape, path)
            self._change(
                (roi_tools.added if tool == "Add" else roi_tools.erased)(self.labels, inside)
            )

    def load(self, path: Path) -> None:
        self.desk.reader.do(
            read_labels, path, self.labels.shape, then=self._keep, title="Importing..."
        )

    @property
    def _edited(self) -> bool:
        return bool(self._history) and not np.array_equal(self.labels, self._applied)  # type: ignore[arg-type]

    def _load(self) -> None:
        """What has been drawn outlasts other edits, and a look at another session."""
        if self._session and self._edited:
            self._drafts[self._session] = self._history
        shown = self.desk.stored
        arrays = shown.results.arrays if shown else {}
        if not shown or "resting_image" not in arrays:
            self._history, self._session = [], None
            self.chart.say(_NONE)
            return
        if shown.path != self._session:
            self._highest = 0
            self.diameter.setValue(rois.mean_diameter(arrays["rois"]))
        self._history = self._drafts.pop(shown.path, [arrays["rois"]])
        self._session, self._applied = shown.path, arrays["rois"]
        self._highest = max(self._highest, int(self._applied.max()), int(self.labels.max()))
        self._images = {_RESTING: arrays["resting_image"]}
        if (maps := arrays.get("response_maps")) is not None:
            self._images[_STRONGEST] = maps.max(axis=0)
            self._images |= dict(zip(shown.results.summary["glomeruli"], maps, strict=True))
        self.background.offer(self._images)
        self._draw()

    def _change(self, labels: Array) -> None:
        if self._history:
            self._keep(roi_tools.with_new_ids(self.labels, labels, self._highest))

    def _keep(self, labels: Array) -> None:
        if self._history and labels.shape == self.labels.shape and (labels != self.labels).any():
            self._history = [*self._history[-_UNDO_STEPS:], labels]
            self._highest = max(self._highest, int(labels.max()))
            self._draw()

    def _undo(self) -> None:
        self._history.pop()
        self._draw()

    def _draw(self) -> None:
        if not self._history or (name := self.background.currentText()) not in self._images:
            return
        labels, image, chart = self.labels, self._images[name], self.chart
        y, x = rois.centres(labels).T + 0.5
        chart.begin(
            "Column (px)", "Row (px)", f"{len(x)} ROIs" + ", not applied yet" * self._edited
        )
        if name == _RESTING:
            chart.image(image)
        else:
            chart.image(
                100 * image,
                colours="cividis",
                label="dF/F (%)",
                levels=(0, 100 * levels_of(image)[1]),
                covering=labels.shape,
            )
        chart.segments(*outlines(labels), VERMILION if name == _RESTING else TEXT)
        chart.numbers(x, y, np.arange(len(x)))
        chart.scale_bar(labels.shape)

    def _find(self) -> None:
        if shown := self.desk.stored:
            arrays, size = shown.results.arrays, shown.settings.glomeruli.roi_diameter_px
            found = self.labels, arrays["resting_image"], arrays.get("responsive_rois"), size
            self.desk.reader.do(roi_tools.found, *found, then=self._change, title="Finding ROIs...")

    def _import(self) -> None:
        kinds = "ImageJ ROIs, or a label image (*.zip *.roi *.tif *.tiff *.png *.npy *.mat)"
        pick(self, "Import ROIs", self.desk.folder, self.load, pattern=kinds)

    def _save(self) -> None:
        def write(path: Path) -> None:
            def written(_: None) -> None:
                self.desk.news = f"Wrote {path}"

            self.desk.reader.do(save_rois, self._session, path, then=written)

        near = self.desk.rig_path.with_name("rois.tif")
        pick(self, "Save the ROIs", near, write, pattern="TIFF (*.tif)", new=True)

    def _apply(self) -> None:
        self.desk.edit("Extracting the ROIs again...", set_rois, self.labels)
