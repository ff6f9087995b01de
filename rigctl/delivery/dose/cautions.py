"""What a user should know of a rig before a protocol runs on it. `check` and `run` both say it."""

import math
from datetime import datetime

from rigctl.config.rig import Rig
from rigctl.delivery.compile.calibration import Calibration
from rigctl.delivery.compile.needs import Needs
from rigctl.model.results import counted

from .witnesses import HIGHEST_UNCONFIRMED_RAISE, USUAL_CAPACITY_SCC

_GOOD_FOR_DAYS = {"calibration": 7, "pulses": math.inf}  # only the simulator uses the pulses
_USUALLY_GOOD_FOR_DAYS = 180
_WEAK = 0.8
_MOST_NAMED = 12


def cautions(rig: Rig, needs: Needs) -> list[str]:
    return _of_commissioning(rig) + _of_unchecked_trials(rig, needs) + _of_tuning(rig, needs)


def _of_commissioning(rig: Rig) -> list[str]:
    found = []
    for name, record in {record.procedure: record for record in rig.commissioning}.items():
        days = (datetime.now().astimezone() - record.when).days
        if not record.passed:
            failed = next(finding for finding in record.findings if not finding.ok)
            found.append(
                f"The rig failed {name} when it was last commissioned, on {record.when:%Y-%m-%d} "
                f"({failed.place}: {failed.text.rstrip('.')}). Repeat `rigctl commission {name}`."
            )
        elif days > _GOOD_FOR_DAYS.get(name, _USUALLY_GOOD_FOR_DAYS):
            found.append(
                f"The rig's {name} result is {days} days old, from {record.when:%Y-%m-%d}. "
                f"Repeat `rigctl commission {name}`."
            )
    return found


def _of_unchecked_trials(rig: Rig, needs: Needs) -> list[str]:
    found = []
    if needs.unchecked:
        found.append(
            f"{counted(needs.unchecked.total(), 'trial')} will go unchecked, since the odor is too "
            f"faint for the PID: {_listed(list(needs.unchecked))}. An empty vial would not show."
        )
    if needs.rough and needs.v_per_ppm(rig):
        found.append(
            f"The odor is near the PID's noise in {_listed(list(needs.rough))}, so an error of up "
            "to a quarter in the stored ppm could go unseen."
        )
    unknown = [vial for vial in needs.odorous if rig.vials[vial].headspace_ppm is None]
    if unknown and needs.v_per_ppm(rig) and not needs.tracks_lamp(rig):
        found.append(
            f"With no headspace_ppm and no reference, nothing checks the PID's calibration in the "
            f"first trial of {_listed(unknown)}."
        )
    return found


def _of_tuning(rig: Rig, needs: Needs) -> list[str]:
    found, highest = [], HIGHEST_UNCONFIRMED_RAISE
    for vial in needs.odorous:
        strength = Calibration(rig).strength(vial)
        measured = f'Calibration measured "{vial}" at {strength:.0%} of its headspace_ppm'
        if vial in needs.tuned and strength < _WEAK:
            found.append(
                f"{measured}, so its flows go up {1 / strength:.1f} times. If it is not that weak, "
                "check the standard vial, and calibrate again."
            )
        if vial in needs.nominal_ppm and abs(strength - 1) > rig.quality.odor_tolerance:
            found.append(f"{measured}, so that is what its untuned trials will get.")
        left = math.exp(-needs.drawn_scc.get(vial, 0) / USUAL_CAPACITY_SCC)
        may_stop = left < (1 - rig.quality.odor_tolerance if needs.v_per_ppm(rig) else 1 / highest)
        if vial in needs.tuned and not needs.tracks_lamp(rig) and may_stop:
            found.append(
                f'"{vial}" may fade to {left:.0%}. Without a reference vial, that cannot be told '
                "from a dimming lamp, so the run may stop for a refill."
            )
    return found


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
