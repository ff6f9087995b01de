"""A test puff, by the same manual control that users have."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rigctl.delivery.plumbing import find_vial
from rigctl.errors import InputError

if TYPE_CHECKING:
    from .engine import Engine

_PRELOAD_S = 1.0


def puff(engine: Engine, odor: str, duration_s: float = 0.5) -> None:
    """Give an odor at the present flows, and return once the valves have been told to shut."""
    rig, preload_s = engine.rig, _PRELOAD_S if engine.rig.final_valve else 0
    longest_s = rig.vials[find_vial(rig, odor)].valve.max_on_s - preload_s
    if not 0.01 <= duration_s <= longest_s:
        raise InputError(f"A puff lasts from 0.01 to {longest_s:g} s, not {duration_s:g}.")
    if rig.final_valve:
        engine.set_final_valve(False)
    engine.open_vial(odor)
    try:
        if rig.final_valve:
            engine.wait(preload_s)
            engine.set_final_valve(True)
        engine.wait(duration_s)
    except BaseException:
        engine.stop(wait=False)
        raise
    if rig.final_valve:
        engine.set_final_valve(False)
    engine.close_vials()
