"""Splits a panel into loadings: sets of vials that fit on the rig together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations

from rigctl.config.rig import Rig
from rigctl.errors import InputError
from rigctl.model.panel import Panel, Stimulus

from .compile.plumbing import find_vial, vials_of


@dataclass(frozen=True)
class Loading:
    odors: dict[str, str]
    """What goes where. A place is known by the name of the vial that the rig file has there."""
    stimuli: list[Stimulus]


def split(panel: Panel, rig: Rig) -> list[Loading]:
    """Split a panel into loadings.

    Unless all of it is on the rig, what is loaded now is ignored.
    """
    stimuli = sorted(panel.stimuli, key=lambda stimulus: stimulus.mixed_with is None)
    kept = staying(panel, rig)
    if not absent(stimuli, rig):
        odors = {find_vial(rig, odor): odor for s in panel.stimuli for odor in s.shares}
        return [Loading(kept | odors, stimuli)]
    places = defaultdict(list)
    for name in rig.vials:
        places[rig.line_of(name)].append(name)
    side = _sides(panel.stimuli)
    loadings: list[Loading] = []
    for stimulus in stimuli:
        odors_in_turn = sorted(stimulus.shares, key=side.__getitem__)
        # Where its odors are already, it costs no vial.
        holding = [each for each in loadings if stimulus.shares.keys() <= {*each.odors.values()}]
        fresh = Loading(dict(kept), [])
        fitting = (x for x in [*holding, *loadings, fresh] if _fit(x, odors_in_turn, places))
        if (chosen := next(fitting, None)) is None:
            raise InputError(
                f"The rig has no room for {stimulus.identity}. A mixture takes an odor line for "
                "each of its odors, and solvent, standard and reference vials stay where they are."
            )
        chosen.stimuli.append(stimulus)
        if chosen is fresh:
            loadings.append(fresh)
    return loadings


def pick(loadings: Sequence[Loading], number: int | None) -> Loading:
    if number is None and len(loadings) > 1:
        raise InputError(
            f"The panel needs {len(loadings)} loadings of this rig's vials. `rigctl panel` lists "
            "them. Say which one to run, as in --set loading=1."
        )
    if not 1 <= (number := 1 if number is None else number) <= len(loadings):
        raise InputError(f"The panel has {len(loadings)} loading(s) on this rig, and no {number}.")
    return loadings[number - 1]


def absent(stimuli: Iterable[Stimulus], rig: Rig) -> str | None:
    """Why the vials on the rig cannot give these stimuli, if they cannot."""
    for odors in dict.fromkeys(tuple(stimulus.shares) for stimulus in stimuli):
        try:
            lines = {rig.line_of(find_vial(rig, odor)) for odor in odors}
        except InputError as error:
            return str(error)
        if len(lines) < len(odors):
            return f'"{odors[0]}" and "{odors[1]}" are on one odor line, so they cannot be mixed.'
    return None


def staying(panel: Panel, rig: Rig) -> dict[str, str]:
    """The vials that no loading moves, and what the panel calls each."""
    called = {}
    for odor in dict.fromkeys([panel.blank_vial, *(o for s in panel.stimuli for o in s.shares)]):
        if len(found := vials_of(rig, odor or "")) == 1:
            called[found[0]] = str(odor)
    return {
        name: called.get(name, name)
        for name, vial in rig.vials.items()
        if vial.headspace_ppm == 0
        or vial.standard
        or name == rig.reference
        or called.get(name, "") == panel.blank_vial
    }


def _sides(stimuli: Iterable[Stimulus]) -> dict[str, int]:
    """0 or 1 for each odor, and different for the two of a mixture wherever that can be."""
    partners: dict[str, list[str]] = defaultdict(list)
    for stimulus in stimuli:
        for odor in stimulus.shares:
            partners[odor] += [other for other in stimulus.shares if other != odor]
    side: dict[str, int] = {}
    for first in partners:
        waiting = [(first, 0)]
        for odor, which in waiting:
            if odor not in side:
                side[odor] = which
                waiting += [(other, 1 - which) for other in partners[odor]]
    return side


def _fit(loading: Loading, odors: list[str], places: dict[str, list[str]]) -> bool:
    """Gives each odor a place on a line of its own, if there is room."""
    where = {odor: place for place, odor in loading.odors.items()}
    for lines in permutations(places.values(), len(odors)):
        wanted = {}
        for odor, line in zip(odors, lines, strict=True):
            place = where.get(odor) or next((p for p in line if p not in loading.odors), "")
            if place in line:
                wanted[place] = odor
        if len(wanted) == len(odors):
            loading.odors.update(wanted)
            return True
    return False
