"""Which vial and flows give a concentration, by the nominal headspace and ideal mixing."""

import numpy as np
from numpy.typing import ArrayLike

from rigctl.analysis.arrays import Array
from rigctl.config.rig import Rig
from rigctl.errors import InputError, suggest
from rigctl.model.base import ticks
from rigctl.model.protocol import Phase

_LEAST_KEPT = 0.1  # below this, the stream is a small difference of two large flows


def find_vial(rig: Rig, odor: str) -> str:
    """The vial of that name or, failing that, the only one that holds that odor."""
    if odor in rig.vials:
        return odor
    odors = {name: vial.odor or name for name, vial in rig.vials.items()}
    found = [name for name, held in odors.items() if held.casefold() == odor.casefold()]
    if not found:
        raise InputError(f'no vial of the rig holds "{odor}". {suggest(odor, odors.values())}')
    if len(found) > 1:
        raise InputError(f'several vials hold "{odor}". Name one of them: {", ".join(found)}.')
    return found[0]


def flows(rig: Rig, vial: str, phase: Phase) -> tuple[dict[str, Array], float]:
    """The odor line's and the carrier's flow in sccm, and the share of it that was clipped."""
    line, total = rig.line_of(vial), rig.total_sccm
    carrier = rig.carrier_of(line)
    rest = total - rig.flow[line].idle_sccm
    shared = rig.flow[line].idle_sccm + rig.flow[carrier].idle_sccm
    request, scale, unit = _request(rig, vial, phase, rig.flow[line].idle_sccm / total)
    share = request / scale

    low, high = rig.flow[line].limits_sccm
    if phase.carrier == "complementary":
        least, most = rig.flow[carrier].limits_sccm
        reach = max(low, shared - most) / total, min(high, shared - least) / total
    else:
        reach = low / (low + rest), high / (high + rest)
    weakest = _weakest_dilutor_setting(rig)
    kept = 1.0
    if rig.dilutor and reach[0] * weakest <= share.max() < reach[0]:
        # The dilutor does as much as it can, since the odor line is least accurate when low.
        kept = max(weakest, share.max() * total / rig.flow[line].idle_sccm)
        share = share / kept
    # A waveform may dip below the least flow, as a triangle must at its feet.
    if (peak := share.max()) > reach[1] * (1 + 1e-9) or peak < reach[0] * (1 - 1e-9):
        raise InputError(
            f'it asks for {request.max():.4g}{unit}, but vial "{vial}" can give '
            f"{reach[0] * weakest * scale:.4g} to {reach[1] * scale:.4g}{unit} with these "
            "flow controllers."
        )
    held = np.maximum(share, reach[0])
    if phase.carrier == "complementary":
        wanted = {line: held * total, carrier: shared - held * total}
    else:
        wanted = {line: held * rest / (1 - held), carrier: np.array([rig.flow[carrier].idle_sccm])}

    clipped = float(np.mean(held > share * (1 + 1e-9)))
    names = {"odor": line, "carrier": carrier}
    for role, factor in phase.modulation.items():
        if role not in names:
            raise InputError(f'modulation has no line "{role}". {suggest(role, names)}')
        wanted[names[role]] = wanted[names[role]] * _waveform("modulation", factor, phase)
    for name, values in wanted.items():
        wanted[name] = np.clip(values, *rig.flow[name].limits_sccm)
        clipped = max(clipped, float(np.mean(~np.isclose(wanted[name], values))))
        if np.ptp(wanted[name]) > 0 and not (rig.flow[name].clocked and rig.daq.clocked_outputs):
            slow = (
                "the board has no output clock"
                if rig.flow[name].clocked
                else "it is set by messages"
            )
            raise InputError(
                f"it is a waveform, but flow.{name} is too slow to follow one: {slow}. This rig "
                "can play pulses and steps."
            )
    if rig.dilutor and kept < 1:
        supply = total - shared + wanted[line] + wanted[carrier]
        if np.ptp(supply) > 1e-6:
            raise InputError("it needs the dilutor, which needs a constant total flow.")
        wanted |= dict.fromkeys(rig.dilutor, supply[:1] * (1 - kept))
    return wanted, clipped


def _weakest_dilutor_setting(rig: Rig) -> float:
    """The least share of the stream that the dilutor can let through; 1 without one."""
    most = min((rig.flow[name].limits_sccm[1] for name in rig.dilutor or ()), default=0)
    return max(1 - most / rig.total_sccm, _LEAST_KEPT)


def _request(rig: Rig, vial: str, phase: Phase, idle: float) -> tuple[Array, float, str]:
    """What was asked for, the value that the undiluted vial would give, and their unit."""
    if phase.ppm is None:
        dilution = idle if phase.dilution is None else phase.dilution
        request, scale, unit = _waveform("dilution", dilution, phase), 1.0, " of the total flow"
    elif phase.dilution is not None:
        raise InputError("it gives both ppm and dilution. Give one.")
    elif not (headspace := rig.vials[vial].headspace_ppm):
        raise InputError(f"it asks for ppm, so the rig file needs vials.{vial}.headspace_ppm.")
    else:
        request, scale, unit = _waveform("ppm", phase.ppm, phase), headspace, " ppm"
    if request.min() < 0:
        raise InputError(f"it asks for a negative concentration, {request.min():.4g}{unit}.")
    return request, scale, unit


def _waveform(name: str, values: ArrayLike, phase: Phase) -> Array:
    array = np.atleast_1d(np.asarray(values, dtype=np.float64))
    if array.shape not in ((1,), (ticks(phase.duration_s),)):
        raise InputError(
            f"{name} has shape {array.shape}, but must be one number, or one for each of the "
            f"phase's {ticks(phase.duration_s)} milliseconds."
        )
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity.")
    return array
