"""Which vial and flows give a concentration, by the nominal headspace and ideal mixing."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from rigctl.config.rig import Rig
from rigctl.core.arrays import Array
from rigctl.errors import InputError, suggest
from rigctl.model.base import ticks
from rigctl.model.protocol import Carrier, Component, Phase

_LEAST_KEPT = 0.1  # below this, the stream is a small difference of two large flows


def vials_of(rig: Rig, odor: str) -> list[str]:
    """The vial of that name or, failing that, those that hold that odor."""
    if odor in rig.vials:
        return [odor]
    return [name for name in rig.vials if rig.odor_of(name).casefold() == odor.casefold()]


def find_vial(rig: Rig, odor: str) -> str:
    if not (found := vials_of(rig, odor)):
        hint = suggest(odor, map(rig.odor_of, rig.vials))
        raise InputError(f'no vial of the rig holds "{odor}". {hint}')
    if len(found) > 1:
        raise InputError(f'several vials hold "{odor}". Name one of them: {", ".join(found)}.')
    return found[0]


def requests(rig: Rig, phase: Phase) -> dict[str, Array]:
    """By vial, the share of the total flow that would give what is asked."""
    shares: dict[str, Array] = {}
    for part in phase.components:
        vial = find_vial(rig, part.odor)
        if twin := next((v for v in shares if rig.line_of(v) == rig.line_of(vial)), None):
            raise InputError(
                f'"{twin}" and "{vial}" are both on flow.{rig.line_of(vial)}, but a mixture needs '
                "an odor line for each."
            )
        shares[vial] = _request(rig, vial, part, phase)
    return shares


def reach(rig: Rig, vial: str, carrier: Carrier = "complementary") -> tuple[float, float]:
    """The least and the most share of the total flow that can pass through a vial."""
    line, total = rig.flow[rig.line_of(vial)], rig.total_sccm
    low, high = line.limits_sccm
    if carrier == "fixed":
        rest = total - line.idle_sccm
        return low / (low + rest), high / (high + rest)
    air = rig.flow[rig.carrier_of(rig.line_of(vial))]
    (least, most), shared = air.limits_sccm, line.idle_sccm + air.idle_sccm
    return max(low, shared - most) / total, min(high, shared - least) / total


def mix(
    rig: Rig, shares: Mapping[str, Array], carrier: Carrier = "complementary"
) -> dict[str, Array]:
    """The flows of the vials' lines and carriers, in sccm, that give these shares."""
    lines = {rig.line_of(vial): share for vial, share in shares.items()}
    wanted = {(air := rig.carrier_of(line)): np.array([rig.flow[air].idle_sccm]) for line in lines}
    total = rig.total_sccm
    if carrier == "fixed":
        rest = total - sum(rig.flow[line].idle_sccm for line in lines)
        scale = rest / (1 - sum(lines.values()))
        return wanted | {line: share * scale for line, share in lines.items()}
    for line, share in lines.items():
        air = rig.carrier_of(line)
        wanted[line] = share * total
        wanted[air] = wanted[air] + rig.flow[line].idle_sccm - wanted[line]
    return wanted


def plays_waveforms(rig: Rig, name: str) -> bool:
    return rig.flow[name].clocked and rig.daq.clocked_outputs


def is_fast(rig: Rig, vial: str) -> bool:
    line = rig.line_of(vial)
    return plays_waveforms(rig, line) and plays_waveforms(rig, rig.carrier_of(line))


def idle_share(rig: Rig, vial: str) -> float:
    return rig.flow[rig.line_of(vial)].idle_sccm / rig.total_sccm


def flow_error_sccm(rig: Rig, name: str) -> float:
    """How far a controller may be off at any flow: 0.4% of full scale, or twice its dead band."""
    dead_band = rig.commissioned("flow-steps").get("flows", {}).get(name, {}).get("dead_band", 0)
    return float(max(0.004, 2 * dead_band) * rig.flow[name].full_scale_sccm)


def least_share(rig: Rig, vial: str, carrier: Carrier) -> float:
    """The smallest share of the total flow that a vial can give, with the dilutor if any."""
    return reach(rig, vial, carrier)[0] * _weakest_dilutor_setting(rig)


def flows(rig: Rig, shares: Mapping[str, Array], phase: Phase) -> tuple[dict[str, Array], float]:
    """The flows that a phase sets, in sccm, and the share of them that was clipped."""
    reaches = {vial: reach(rig, vial, phase.carrier) for vial in shares}
    weakest, kept = _weakest_dilutor_setting(rig), 1.0
    if rig.dilutor and any(share.max() < reaches[vial][0] for vial, share in shares.items()):
        # The dilutor does as much as it can, since the odor line is least accurate when low.
        kept = min(max(weakest, *(s.max() / idle_share(rig, v) for v, s in shares.items())), 1)
    held, clipped = {}, 0.0
    for (vial, share), part in zip(shares.items(), phase.components, strict=True):
        low, high = reaches[vial]
        # A waveform may dip below the least flow, as a triangle must at its feet.
        if not low * (1 - 1e-9) <= share.max() / kept <= high * (1 + 1e-9):
            scale = None if part.ppm is None else rig.vials[vial].headspace_ppm
            raise InputError(out_of_reach(vial, share.max(), (low * weakest, high), scale))
        held[vial] = np.maximum(share / kept, low)
        clipped = max(clipped, float(np.mean(share / kept < low * (1 - 1e-9))))
    wanted = mix(rig, held, phase.carrier)
    if len(shares) > 1 and any(
        v.min() < rig.flow[n].limits_sccm[0] - 1e-6 for n, v in wanted.items()
    ):
        raise InputError("the mixture leaves too little of the total flow for its carrier.")

    line = rig.line_of(next(iter(shares)))
    names = {"odor": line, "carrier": rig.carrier_of(line)}
    for role, factor in phase.modulation.items():
        if role not in names:
            raise InputError(f'modulation has no line "{role}". {suggest(role, names)}')
        wanted[names[role]] = wanted[names[role]] * _waveform("modulation", factor, phase)
    for name, values in wanted.items():
        wanted[name] = np.clip(values, *rig.flow[name].limits_sccm)
        clipped = max(clipped, float(np.mean(~np.isclose(wanted[name], values))))
        if np.ptp(wanted[name]) > 0 and not plays_waveforms(rig, name):
            clocked = rig.flow[name].clocked
            slow = "the board has no output clock" if clocked else "it is set by messages"
            raise InputError(
                f"it is a waveform, but flow.{name} is too slow to follow one: {slow}. This rig "
                "can play pulses and steps."
            )
    if rig.dilutor and kept < 1:
        supply = np.atleast_1d(sum(wanted.get(n, f.idle_sccm) for n, f in rig.flow.items()))
        if np.ptp(supply) > 1e-6:
            raise InputError("it needs the dilutor, which needs a constant total flow.")
        wanted |= dict.fromkeys(rig.dilutor, supply[:1] * (1 - kept))
    return wanted, clipped


def out_of_reach(
    vial: str, share: float, limits: tuple[float, float], headspace_ppm: float | None
) -> str:
    scale, unit = (headspace_ppm, " ppm") if headspace_ppm else (1, " of the total flow")
    return (
        f'it asks for {share * scale:.4g}{unit}, but vial "{vial}" can give '
        f"{limits[0] * scale:.4g} to {limits[1] * scale:.4g}{unit} with these flow controllers."
    )


def _weakest_dilutor_setting(rig: Rig) -> float:
    """The least share of the stream that the dilutor can let through; 1 without one."""
    most = min((rig.flow[name].limits_sccm[1] for name in rig.dilutor or ()), default=0)
    return max(1 - most / rig.total_sccm, _LEAST_KEPT)


def _request(rig: Rig, vial: str, part: Component, phase: Phase) -> Array:
    if part.ppm is None:
        dilution = idle_share(rig, vial) if part.dilution is None else part.dilution
        request, scale, unit = _waveform("dilution", dilution, phase), 1.0, " of the total flow"
    elif part.dilution is not None:
        raise InputError("it gives both ppm and dilution. Give one.")
    elif not (headspace := rig.vials[vial].headspace_ppm):
        raise InputError(f"it asks for ppm, so the rig file needs vials.{vial}.headspace_ppm.")
    else:
        request, scale, unit = _waveform("ppm", part.ppm, phase), headspace, " ppm"
    if request.min() < 0:
        raise InputError(f"it asks for a negative concentration, {request.min():.4g}{unit}.")
    return request / scale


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
