"""Panels that need several loadings of the vials."""

from __future__ import annotations

import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rigctl.config import files, vials
from rigctl.config.files import Overrides, PathLike
from rigctl.config.rig import Rig
from rigctl.delivery import loadings, plan
from rigctl.errors import InputError
from rigctl.model.panel import Panel, PanelProtocol
from rigctl.model.protocol import Protocol
from rigctl.storage.nodes import patiently
from rigctl.storage.stream import refuse_existing


@dataclass(frozen=True)
class Place:
    valve: str
    line: str
    odor: str | None
    """None if the loading does not use this place."""
    changes: bool
    """Whether the rig file has something else there."""


@dataclass(frozen=True)
class PlannedLoading:
    number: int
    places: list[Place]
    plan: plan.Plan


def plan_loadings(
    protocol: PathLike | Protocol,
    rig: PathLike,
    *,
    sheet: PathLike | None = None,
    overrides: Overrides | None = None,
) -> list[PlannedLoading]:
    """Split a panel, and check every loading on the rig. `sheet` is a new HTML file to print."""
    loaded, panel, wired = _load(protocol, rig, overrides)
    planned = []
    for number, loading in enumerate(loadings.split(panel, wired), 1):
        places, _, then = _reloaded(Path(rig), wired, panel, loading)
        try:
            part = loaded.model_copy(update={"loading": number}).on_rig(then)
            checked = plan.check(part, then, seed=0)
        except InputError as error:
            raise InputError(f"loading {number}: {error}") from None
        planned.append(PlannedLoading(number, places, checked))
    if sheet:
        from rigctl.report.loading_sheet import page

        refuse_existing(Path(sheet))
        Path(sheet).parent.mkdir(parents=True, exist_ok=True)
        name = "PROTOCOL" if isinstance(protocol, Protocol) else str(protocol)
        Path(sheet).write_text(page(planned, name, str(rig), wired.name), encoding="utf-8")
    return planned


def load_vials(
    protocol: PathLike | Protocol,
    rig: PathLike,
    loading: int | None = None,
    *,
    overrides: Overrides | None = None,
    confirm: Callable[[list[Place]], bool] = lambda places: True,
) -> list[Place]:
    """Write into the rig file that a loading's vials are on the rig. Gives the places changed."""
    loaded, panel, wired = _load(protocol, rig, overrides)
    number = loaded.loading if loading is None else loading
    chosen = loadings.pick(loadings.split(panel, wired), number)
    places, text, _ = _reloaded(path := Path(rig).resolve(), wired, panel, chosen)
    changes = [place for place in places if place.changes]
    if not changes or not confirm(places):
        return []
    draft = path.with_name(path.name + ".partial")
    draft.write_text(text, encoding="utf-8")
    patiently(draft.replace, path)
    return changes


def _load(
    protocol: PathLike | Protocol, rig: PathLike, overrides: Overrides | None
) -> tuple[PanelProtocol, Panel, Rig]:
    if not isinstance(loaded := files.load_protocol(protocol, overrides), PanelProtocol):
        raise InputError(f'{protocol} has no panel of odors. Give an "odor-panel" protocol.')
    return loaded, loaded.whole_panel(), files.load_rig(rig)


def _reloaded(
    path: Path, rig: Rig, panel: Panel, loading: loadings.Loading
) -> tuple[list[Place], str, Rig]:
    """The places, and the rig file after the change, as text and as read."""
    known = {name: vial.headspace_ppm for name, vial in rig.vials.items() if vial.headspace_ppm}
    known |= {s.odor: s.headspace_ppm for s in panel.stimuli if s.headspace_ppm}
    names = vials.renamed(rig, loading.odors, known)
    text = vials.with_vials(path.read_text(encoding="utf-8-sig"), names, known)
    odors = {name: name for name in rig.vials if name == panel.blank_vial} | loading.odors
    places = [
        Place(", ".join(v.valve.terminals().values()), rig.line_of(n), odors.get(n), n in names)
        for n, v in rig.vials.items()
    ]
    return places, text, files.validate(Rig, tomllib.loads(text), str(path), path.parent)
