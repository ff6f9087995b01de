"""Panels that need several loadings of the vials."""

from __future__ import annotations

import os
import tomllib
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from rigctl.config import files, vials
from rigctl.config.files import Overrides, PathLike
from rigctl.config.rig import Rig
from rigctl.core.files import write_atomically
from rigctl.delivery import loadings, plan
from rigctl.engine.supervisor.supervision import claim
from rigctl.errors import InputError
from rigctl.model.panel import Panel, PanelProtocol
from rigctl.model.protocol import Protocol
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

    @property
    def code(self) -> str:
        """Stands for what goes where, so that `load_vials` can notice an outdated sheet."""
        return _code(self.places)


def plan_loadings(
    protocol: PathLike | Protocol,
    rig: PathLike,
    *,
    sheet: PathLike | None = None,
    overrides: Overrides | None = None,
) -> list[PlannedLoading]:
    """Split a panel into loadings of the vials, and check each on the rig.

    Parameters
    ----------
    protocol : path or Protocol
        A protocol file, or a protocol object.
    rig : path
        The rig file.
    sheet : path, optional
        A new HTML file to print, which says where each vial goes.
    overrides : dict, optional
        Keys of the protocol file to change, such as {"repeats": 5}.

    Returns
    -------
    list of PlannedLoading
    """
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
    code: str | None = None,
    overrides: Overrides | None = None,
    confirm: Callable[[list[Place]], bool] = lambda places: True,
) -> list[Place]:
    """Write into the rig file that a loading's vials are on the rig.

    Parameters
    ----------
    protocol : path or Protocol
        A protocol file, or a protocol object.
    rig : path
        The rig file.
    loading : int, optional
        Its number, from 1. Default: the protocol's `loading`.
    code : str, optional
        That of the sheet by which the vials were placed. An outdated one is refused.
    overrides : dict, optional
        Keys of the protocol file to change, such as {"repeats": 5}.
    confirm : callable, optional
        Called with every place before the file changes. False leaves it as it is.

    Returns
    -------
    list of Place
        Those that changed.
    """
    loaded, panel, wired = _load(protocol, rig, overrides)
    number = loaded.loading if loading is None else loading
    chosen = loadings.pick(loadings.split(panel, wired), number)
    places, text, _ = _reloaded(path := Path(rig).resolve(), wired, panel, chosen)
    if code is not None and code.upper() != _code(places):
        raise InputError(
            f"Sheet {code} puts the vials in other places than this loading now does: the panel or "
            "the rig file has changed. Print it again with `rigctl panel`, and move the vials."
        )
    changes = [place for place in places if place.changes]
    if not confirm(places) or not changes:
        return []
    with ExitStack() as stack:
        claim(stack, wired, sim=False)  # a connected program would keep the old names
        write_atomically(path, text.replace("\n", os.linesep).encode())
    return changes


def _code(places: list[Place]) -> str:
    layout = [(place.valve, place.odor) for place in places]
    return f"{zlib.crc32(repr(layout).encode()) % 16**6:06X}"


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
    kept = loadings.staying(panel, rig)
    names = {
        name: odor
        for name, odor in vials.renamed(rig, loading.odors, known).items()
        if name not in kept
    }
    text = vials.with_vials(path.read_text(encoding="utf-8-sig"), names, known)
    odors = loading.odors
    places = [
        Place(", ".join(v.valve.terminals().values()), rig.line_of(n), odors.get(n), n in names)
        for n, v in rig.vials.items()
    ]
    return places, text, files.validate(Rig, tomllib.loads(text), str(path), path.parent)
