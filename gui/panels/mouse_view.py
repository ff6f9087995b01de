"""The bulb's responses: where, when, in which order, and which odor they name."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rigctl.analysis.imaging import rois
from rigctl.core.arrays import Array, block_means
from rigctl.model.panel import BLANK
from rigctl.model.results import counted
from rigctl.model.streams import FRAMES

from ..state.app_state import AppState
from ..state.reading import BY_CONDITION, SessionView
from ..widgets.charts import Chart, colour_map, dot_size
from ..widgets.regions import Regions
from ..widgets.theme import DIM, GREY, ORANGE, PINK, SKY, TEXT, VERMILION
from .chart_panel import ChartPanel, Drawing
from .scope import Camera

_ODOR, _FRAMES = "Needs a trial with an odor.", "Needs frames of a trial with an odor."
_MAX_TRACES, _MAX_RANKS = 60, 30
_SILENT = 81, 81, 81, 255


class MouseView(ChartPanel):
    title = "Mouse"
    nothing = "The responses of glomeruli appear here, in a run or from a session."
    headline_lines = 2

    def __init__(self, app_state: AppState) -> None:
        super().__init__(app_state)
        self.camera = Camera()
        self.response, self.latency = (
            Chart(title, picture=True, hint=_FRAMES) for title in ("Response", "Latency")
        )
        self.traces, self.ranks = (Chart(title, hint=_ODOR) for title in ("Traces", "Rank order"))
        self.decoded = Chart("Decoding", hint="Needs two odors, and one of them twice.")
        self.lay_out(
            [],
            [[self.camera, self.response, self.latency], [self.traces, self.ranks, self.decoded]],
        )
        del self._hints[self.camera]  # it draws itself
        self._condition, self._own = "", dict[str, Array]()

    def has(self, shown: SessionView | None) -> bool:
        return bool(
            shown.kinds & {FRAMES, "trace"} if shown else FRAMES in (self.app_state.rings or ())
        )

    def refresh(self) -> None:
        shown = self.app_state.view.shown
        if shown and (names := list(shown.results.summary.get("glomeruli", ()))):
            run, early = self.app_state.run, shown.results.summary["imaging"].get("trial_under_way")
            latest = run.condition if run and early is not None else None
            k = names.index(condition := self.pick_condition(shown, names, latest))
            held = {n: a[k] for n, a in shown.results.arrays.items() if n in BY_CONDITION}
            if (own := self.of_condition(shown, k) if shown.stored else held) is None:
                return  # the words and the pictures change together
            self._condition, self._own = condition, own
        super().refresh()
        resting = shown.results.arrays.get("resting_image") if shown and shown.stored else None
        rings = self.app_state.rings
        ring = rings.get(FRAMES) if rings and not (shown and shown.stored) else None
        if self.changed("camera", ring, id(resting)):
            self.camera.follow(ring, resting)

    def choices(self) -> tuple[object, ...]:
        return (self._condition,)

    def draw(self) -> None:
        self.camera.draw()
        super().draw()

    def drawings(self, shown: SessionView) -> Iterator[Drawing]:
        summary, arrays = shown.results.summary, shown.results.arrays
        named = summary.get("decoding", {}).get("trials", [])
        named = named if len({trial["odor"] for trial in named}) > 1 else []  # one is always right
        if any(trial["decoded"] is not None for trial in named):
            yield self.decoded, _decoding, summary["decoding"], summary.get("novelty", {})
        if not (conditions := summary.get("glomeruli")):
            return
        condition, found = self._condition, conditions[self._condition]
        latency_ms = 1000 * np.array(found["latency_s"], float)
        ids = rois.ids(arrays["rois"]) if "rois" in arrays else np.empty(0, int)
        primary = np.array(found["primacy_set"], int)
        trial = self.app_state.view.chosen_in(shown)
        own = [t for t in named if trial in (None, t["trial"])]
        self.headline.setText(_headline(condition, found, primary, own[-1] if own else None))
        if (dff := self._own.get("glomeruli_dff")) is not None:
            yield self.traces, _traces, arrays["glomeruli_times_s"], dff, primary
        yield self.ranks, _ranks, found
        if len(ids):
            yield self.latency, _latency_map, arrays["rois"], ids, latency_ms, primary
        if len(ids) and (image := self._own.get("response_maps")) is not None:
            yield self.response, _response, image, arrays["rois"], ids, primary


def _headline(
    condition: str, found: dict[str, Any], primary: Array, named: dict[str, Any] | None
) -> str:
    members = ", ".join(map(str, primary)) or "none"
    text = (
        f"{condition}, from {counted(found['n_trials'], 'trial')}: {found['n_responders']} of "
        f"{len(found['latency_s'])} ROIs respond. Primacy set: {members}"
    )
    if (sure := found.get("primacy_confidence")) is not None and len(primary):
        text += f" (confidence {sure:.0%})"
    if named and named["decoded"] is not None:
        text += (
            f".\nTrial {named['trial']} gave {named['odor']}, and was decoded as {named['decoded']}"
        )
    return text + "."


def _response(chart: Chart, dff: Array, labels: Array, ids: Array, primary: Array) -> None:
    chart.begin()
    chart.scale_bar(labels.shape)
    size = min(len(dff) // 128, 8) or 1  # a screen that drops pixels would show mostly their noise
    dff = block_means(block_means(dff, size).T, size).T
    top = max(float(np.nanquantile(dff, 0.998)), 1e-4)
    chart.image(
        100 * dff, colours="cividis", label="dF/F (%)", levels=(0, 100 * top), covering=labels.shape
    )
    chart.add(Regions(labels, ids, TEXT, only=primary), TEXT, "primacy set")


def _latency_map(
    chart: Chart, labels: Array, ids: Array, latency_ms: Array, primary: Array
) -> None:
    chart.begin()
    chart.scale_bar(labels.shape)
    seen = latency_ms[responds := np.isfinite(latency_ms)]
    low, high = (float(seen.min()), float(np.quantile(seen, 0.9))) if len(seen) else (0, 100)
    high = high if high > low else low + 1
    fills = np.tile(np.array(_SILENT, np.uint8), (len(ids), 1))
    fills[responds] = colour_map("viridis_r").map((seen - low) / (high - low))
    chart.add(Regions(labels, ids, TEXT, only=primary, fills=fills), TEXT, "primacy set")
    chart.colour_bar("viridis_r", "Latency (ms)", low, high)


def _traces(chart: Chart, times_s: Array, dff: Array, primary: Array) -> None:
    chart.begin("Time from inhalation (ms)", "dF/F (%)")
    near = times_s > -0.2
    others = np.delete(dff, primary, axis=0)
    others = others[:: -(-len(others) // _MAX_TRACES) or 1]
    chart.rule(x=0)
    chart.lines(1000 * times_s[near], 100 * others[:, near], GREY, "others", 90)
    chart.lines(
        1000 * times_s[near], 100 * dff[primary[:_MAX_TRACES]][:, near], ORANGE, "primacy set"
    )


def _ranks(chart: Chart, found: dict[str, Any]) -> None:
    latency_ms = 1000 * np.array(found["latency_s"], float)
    order = np.argsort(latency_ms)[: min(found["n_responders"], _MAX_RANKS)]
    if not len(order):
        chart.say("No ROI responds.")
        return
    chart.begin("Rank", "Latency (ms)")
    places, primary = np.arange(1, len(order) + 1), np.isin(order, found["primacy_set"])
    if "latency_low_s" in found:
        low, high = (1000 * np.array(found[f"latency_{end}_s"], float) for end in ("low", "high"))
        chart.ticks(places, low[order], high[order], DIM)
    chart.dots(places[~primary], latency_ms[order][~primary], GREY)
    chart.dots(places[primary], latency_ms[order][primary], ORANGE, "primacy set", 8, "s")


def _decoding(chart: Chart, decoding: dict[str, Any], novelty: dict[str, Any]) -> None:
    chart.begin("Trial", "Similarity, or novelty", f"{decoding['accuracy']:.0%} decoded")
    tested = [trial for trial in decoding["trials"] if trial["decoded"] is not None]
    # A blank has no pattern to be similar to, so it shows only if it was mistaken.
    right = [t for t in tested if t["decoded"] == t["odor"] != BLANK]
    wrong = [t for t in tested if t["decoded"] != t["odor"]]
    size = dot_size(len(tested))
    if scored := [trial for trial in novelty.get("trials", ()) if trial["novelty"] is not None]:
        scores = [t["trial"] for t in scored], [t["novelty"] for t in scored]
        if size > 6:
            chart.line(*scores, PINK, "novelty")
        else:  # a line through hundreds of trials would hide all else
            chart.dots(*scores, PINK, "novelty", 2)
    kinds = (right, SKY, "right", size, "o"), (wrong, VERMILION, "wrong", 8, "x")
    for own, colour, name, width, shape in kinds:
        chart.dots(
            [t["trial"] for t in own], [t["similarity"] for t in own], colour, name, width, shape
        )
    chart.view.setYRange(min([0, *(t["similarity"] for t in right + wrong)]), 1, padding=0.05)
