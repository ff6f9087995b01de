"""Odor that is given outside any trial: the PID's reference, and the probe that tuning needs."""

from dataclasses import replace
from typing import Literal

import numpy as np

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.core.arrays import Array
from rigctl.delivery.tuning.identify import probe
from rigctl.errors import InputError
from rigctl.model.base import TICK_HZ, ticks
from rigctl.model.protocol import Phase, Trial

from . import plumbing
from .calibration import Calibration
from .needs import Need
from .program import Program, compile_trial

BEFORE_S, _DIP_S = 1.0, 0.3
_REFERENCE_S, _PROBE_S, _AFTER_S = 0.8, 3.0, 4.0
_AFTER_SAMPLE_S = 1.0
_PLATEAU_TICKS, _ZERO_TICKS = 400, 300


def reference_trial(rig: Rig) -> Trial:
    assert rig.reference
    return _between_clean_air(
        rig, rig.reference, Phase("reference puff", _REFERENCE_S, odor=rig.reference)
    )


def sample_trial(rig: Rig, vial: str, need: Need) -> Trial:
    """A tenth of the protocol's peak, to find a vial that is too strong before the probe does."""
    low, high = plumbing.reach(rig, vial, need.carrier)
    share = float(np.clip(need.most / 10, min(low, need.most), high))
    phase = Phase("probe", _REFERENCE_S, odor=vial, dilution=share, carrier=need.carrier)
    return _between_clean_air(rig, vial, phase, after_s=_AFTER_SAMPLE_S)


def probe_trial(rig: Rig, vial: str, need: Need, sampled_strength: float = 1.0) -> Trial:
    """Steps up to the protocol's own peak, and no higher."""
    low, high = plumbing.reach(rig, vial, need.carrier)
    phase = Phase("probe", _PROBE_S, odor=vial, carrier=need.carrier)
    strength = max(Calibration(rig).strength(vial), sampled_strength, 1)
    top = float(np.clip(need.most / strength, min(low, need.most), high))
    if plumbing.is_fast(rig, vial) and top > low:
        # It starts and ends at the least flow, so that the valve's own edges hardly show.
        steps = np.pad(
            probe(ticks(_PROBE_S) - 450, TICK_HZ, low, top), (50, 400), constant_values=low
        )
        return _between_clean_air(rig, vial, replace(phase, dilution=steps))
    least = min(max(need.least / strength, min(low, need.least)), top)
    levels = (least, top, (least + top) / 2)
    return _between_clean_air(
        rig, vial, *(replace(phase, duration_s=_PROBE_S / 3, dilution=x) for x in levels)
    )


def program(trial: Trial, purpose: Literal["reference", "probe"], rig: Rig) -> Program:
    return replace(compile_trial(trial, -1, rig, Layout(rig)), purpose=purpose)


def zero(volts: Array, opens_at: int) -> float | None:
    """The reading just before a vial opens, if there is enough clean air for that."""
    before = volts[max(opens_at - _ZERO_TICKS, 0) : opens_at]
    return float(before.mean()) if len(before) >= 30 else None


def reference_volts(volts: Array) -> float:
    """The top of a reference puff or a sample over its zero, wherever the tubing has put it."""
    sums = np.cumsum(volts - (zero(volts, ticks(BEFORE_S)) or 0))
    return float(np.max(sums[_PLATEAU_TICKS:] - sums[:-_PLATEAU_TICKS]) / _PLATEAU_TICKS)


def _between_clean_air(rig: Rig, vial: str, *phases: Phase, after_s: float = _AFTER_S) -> Trial:
    open_s = sum(phase.duration_s for phase in phases)
    for key, valve in rig.valves().items():
        if key in (f"vials.{vial}", "final_valve") and valve.max_on_s < open_s:
            raise InputError(
                f"A {phases[0].name} opens {key} for {open_s:g} s, but its max_on_s is "
                f"{valve.max_on_s:g} s. Raise that, or turn off delivery.tuning and "
                "delivery.reference."
            )
    after = Phase("after", max(after_s, rig.vial_gap_s))
    # A controller settles within its dead band, so each puff comes at its flow from below.
    least = plumbing.mix(rig, {vial: np.array([plumbing.reach(rig, vial)[0]])})
    dip = Phase("dip", _DIP_S, flows_sccm={name: float(sccm[0]) for name, sccm in least.items()})
    return Trial(vial, [dip, Phase("before", BEFORE_S - _DIP_S), *phases, after])
