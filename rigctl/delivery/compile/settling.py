"""Whether the flows can settle in the clean air before each odor."""

from collections import defaultdict, deque
from dataclasses import dataclass
from functools import partial
from math import log

from rigctl.config.layout import Layout
from rigctl.config.rig import Rig
from rigctl.errors import InputError
from rigctl.model.base import TICK_HZ

from .program import Program

_TOLERANCE = 0.1  # of the odor's peak
_ARRIVAL_S = 0.05  # the valve's own opening and the tubing blur anything briefer
_REMEMBERED = 8  # steps


@dataclass(frozen=True, order=True)
class _Onset:
    lag_s: float
    """The slowest controller that would be in time."""
    wait_s: float
    place: str


class Settling:
    """Follows the trials in order, and keeps each vial's onset with the least time to settle."""

    def __init__(self) -> None:
        self._onsets: dict[str, _Onset] = {}
        self._now_s = 0.0
        # By odor line: until when it was set to which share.
        self._earlier: dict[str, deque[tuple[float, float]]] = defaultdict(
            partial(deque, maxlen=_REMEMBERED)
        )

    def add(self, program: Program, rig: Rig, layout: Layout) -> None:
        for line in rig.odor_lines:  # the rig may idle before any trial
            self._earlier[line].append((self._now_s, layout.share(layout.idle[None], line)[0]))
        given: set[str] = set()
        for step in program.steps:
            shares = {line: layout.share(step.rows, line) for line in rig.odor_lines}
            for vial in step.asked.keys() - given:
                share = shares[line := rig.line_of(vial)]
                for until_s, was in self._earlier[line]:
                    if (off := abs(was - share[0]) / share.max()) > _TOLERANCE:
                        wait_s = self._now_s - until_s
                        place = f'trial {program.planned} ("{program.condition}")'
                        onset = _Onset((wait_s + _ARRIVAL_S) / log(off / _TOLERANCE), wait_s, place)
                        self._onsets[vial] = min(onset, self._onsets.get(vial, onset))
            given = set(step.asked)
            self._now_s += 0 if step.gated else step.n_ticks / TICK_HZ
            for line, share in shares.items():
                self._earlier[line].append((self._now_s, share[-1]))

    def check(self, vial: str, lag_s: float, source: str) -> None:
        if (onset := self._onsets.get(vial)) and lag_s > onset.lag_s:
            need_s = (onset.wait_s + _ARRIVAL_S) * lag_s / onset.lag_s
            raise InputError(
                f'{onset.place} would start at the wrong concentration: the flow through "{vial}" '
                f"has {onset.wait_s:g} s to settle, but needs about {need_s:.2f} s. {source} its "
                f"lag as {1000 * lag_s:.0f} ms. Lengthen the clean air before the odor: "
                "baseline_s, or preload_s."
            )
