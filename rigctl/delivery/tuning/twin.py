"""Fits the odor path to pulses that were recorded some other way, for the simulator's twin."""

from dataclasses import asdict
from datetime import datetime

import numpy as np

from rigctl.analysis import odor_path
from rigctl.config.rig import Rig
from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.model.commissioning import Finding, Record
from rigctl.model.graphs import Curve, Graph

PULSES = "pulses"
_LEAST_EXPLAINED = 0.8


def pulse_graph(
    title: str, pulse: odor_path.Pulse, path: odor_path.OdorPath, rate_hz: float
) -> Graph:
    is_open = np.flatnonzero(pulse.valve)
    shown = slice(
        max(is_open[0] - round(0.05 * rate_hz), 0),
        is_open[-1] + len(is_open) + round(0.3 * rate_hz),
    )
    start_s = (shown.start - is_open[0]) / rate_hz
    curves = (("PID", pulse.signal), ("Model", path.predict(pulse.valve, rate_hz)))
    return Graph(
        title,
        "Time since the valve's command (s)",
        "PID over its zero",
        tuple(Curve.trace(label, values[shown], rate_hz, start_s) for label, values in curves),
    )


def record_of_pulses(
    rig: Rig, vial: str, pulses: list[odor_path.Pulse], rate_hz: float, *, simulated: bool
) -> Record:
    """A commissioning record from pulses, which keeps what earlier ones hold for other vials."""
    path = odor_path.fit(pulses, rate_hz=rate_hz)
    predicted: Array = np.concatenate([path.predict(pulse.valve, rate_hz) for pulse in pulses])
    fit = odor_path.explained(predicted, np.concatenate([pulse.signal for pulse in pulses]))
    if not (fit >= _LEAST_EXPLAINED and path.gain > 0):
        raise InputError(
            f"The model explains only {max(fit, 0):.0%} of these pulses. They need one "
            "concentration, and a PID signal that rises with it."
        )
    earlier = rig.as_used(simulated=simulated).commissioned(PULSES).get("vials", {})
    typical = sorted(pulses, key=lambda pulse: pulse.valve.sum())[len(pulses) // 2]
    return Record(
        procedure=PULSES,
        when=datetime.now().astimezone(),
        simulated=simulated,
        findings=(Finding(f"vials.{vial}", True, f"R² = {fit:.3f} over {len(pulses)} pulses"),),
        values={"vials": earlier | {vial: {"odor": rig.odor_of(vial), "path": asdict(path)}}},
        graphs=(pulse_graph(vial, typical, path, rate_hz),),
    )
