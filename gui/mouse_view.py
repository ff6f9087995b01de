"""The bulb's responses: where, when, in which order, and which odor they name."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rigctl.analysis import rois
from rigctl.analysis.arrays import Array, block_means
from rigctl.model.panel import BLANK
from rigctl.model.results import counted
from rigctl.model.streams import FRAMES

from .board import Board, Drawing
from .charts import Chart, outlines
from .desk import Desk
from .reading import Shown
from .scope import Camera
from .theme import DIM, GREY, ORANGE, PINK, SKY, TEXT, VERMILION

_ODOR, _FRAMES = "Needs a trial with an odor.", "Needs frames of a trial with an odor."
_MAX_TRACES, _MAX_RANKS = 60, 30


class MouseView(Board):
    title = "Mouse"
    nothing = "The responses of glomeruli appear here, in a run or from a session."
    headline_lines = 2

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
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

    def has(self, shown: Shown | None) -> bool:
        return bool(shown.kinds & {FRAMES, "trace"} if shown else FRAMES in (self.desk.rings or ()))

    def refresh(self) -> None:
        super().refresh()
        shown = self.desk.shown
        resting = shown.results.arrays.get("resting_image") if shown and shown.stored else None
        rings = self.desk.rings
        ring = rings.get(FRAMES) if rings and not (shown and shown.stored) else None
        if self.changed("camera", ring, id(resting)):
            self.camera.follow(ring, resting)

    def draw(self) -> None:
        self.camera.draw()
        super().draw()

    def drawings(self, shown: Shown) -> Iterator[Drawing]:
        summary, arrays = shown.results.summary, shown.results.arrays
        named = summary.get("decoding", {}).get("trials", [])
        named = named if len({trial["odor"] for trial in named}) > 1 else []  # one is always right
        if any(trial["decoded"] is not None for trial in named):
            yield self.decoded, _decoding, summary["decoding"], summary.get("novelty", {})
        if not (conditions := summary.get("glomeruli")):
            return
        names = list(conditions)
        run, early = self.desk.run, summary["imaging"].get("trial_under_way") is not None
        condition = self.pick_condition(shown, names, run.condition if run and early else None)
        found, k = conditions[condition], names.index(condition)
        latency_ms = 1000 * np.array(found["latency_s"], float)
        ids = rois.ids(arrays["rois"]) if "rois" in arrays else np.empty(0, int)
        primary = np.array(found["primacy_set"], int)
        trial = self.desk.chosen_in(shown)
        own = [t for t in named if trial in (None, t["trial"])]
        self.headline.setText(_headline(condition, found, primary, own[-1] if own else None))
        if "glomeruli_dff" in arrays:
            yield (
                self.traces,
                _traces,
                arrays["glomeruli_times_s"],
                arrays["glomeruli_dff"][k],
                primary,
            )
        yield self.ranks, _ranks, found
        if len(ids):
            yield self.latency, _latency_map, arrays["rois"], ids, latency_ms, primary
        if len(ids) and "response_maps" in arrays:
            yield self.response, _response, arrays["response_maps"][k], arrays["rois"], ids[primary]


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


def _response(chart: Chart, dff: Array, labels: Array, primary: Array) -> None:
    chart.begin()
    chart.scale_bar(labels.shape)
    size = max(1, len(dff) // 128)  # a screen that drops pixels would show mostly their noise
    dff = block_means(block_means(dff, size).T, size).T
    top = max(float(np.nanquantile(dff, 0.998)), 1e-4)
    chart.image(
        100 * dff, colours="cividis", label="dF/F (%)", levels=(0, 100 * top), covering=labels.shape
    )
    chart.segments(*outlines(np.where(np.isin(labels, primary), labels, 0)), TEXT, "primacy set")


def _latency_map(
    chart: Chart, labels: Array, ids: Array, latency_ms: Array, primary: Array
) -> None:
    chart.begin()
    chart.scale_bar(labels.shape)
    by_label = np.full(labels.max() + 1, np.nan, np.float32)
    by_label[ids] = latency_ms
    seen = latency_ms[np.isfinite(latency_ms)]
    levels = (float(seen.min()), float(np.quantile(seen, 0.9))) if len(seen) else (0, 100)
    chart.image((labels > 0).astype(np.uint8), levels=(-0.4, 4))
    chart.image(by_label[labels], colours="viridis_r", label="Latency (ms)", levels=levels)
    chart.segments(
        *outlines(np.where(np.isin(labels, ids[primary]), labels, 0)), TEXT, "primacy set"
    )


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
    for own, colour, name, shape in ((right, SKY, "right", "o"), (wrong, VERMILION, "wrong", "x")):
        chart.dots(
            [t["trial"] for t in own], [t["similarity"] for t in own], colour, name, 8, shape
        )
    if scored := [trial for trial in novelty.get("trials", ()) if trial["novelty"] is not None]:
        chart.line([t["trial"] for t in scored], [t["novelty"] for t in scored], PINK, "novelty")
    chart.view.setYRange(min([0, *(t["similarity"] for t in right + wrong)]), 1, padding=0.05)
