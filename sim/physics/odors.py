"""What one odor goes through: its vial, and the walls of the tubing."""

from itertools import pairwise

import numpy as np
from numpy.polynomial.polynomial import polyadd, polymul
from scipy.signal import lfilter

from ..dynamics import Floats, stream
from ..settings.odor_path import OdorTraits, PathSettings

# Fitted to PID recordings of 20 ms to 5 s pulses by Barta et al. (2022).
_ACETONE, _LINALOOL = ((0.33, 0.008), (0.035, 0.97)), ((0.33, 0.088), (0.30, 0.68))
_RECOVERY_S = 1.5
_WANDER_TICKS = 100
_NOTHING_PPM = 1e-9


def walls_of(odor: str, traits: OdorTraits) -> tuple[tuple[float, float], ...]:
    """An odor that was not measured lies somewhere between the two that were."""
    if traits.walls is not None:
        return traits.walls
    known = {"acetone": 0.0, "linalool": 1.0}
    mix = known.get(odor.casefold(), stream(0, "walls", odor).uniform(0, 0.5))
    blend = np.array(_ACETONE) ** (1 - mix) * np.array(_LINALOOL) ** mix
    return tuple((share, tau_s) for share, tau_s in blend.tolist())


class Wander:
    """An Ornstein-Uhlenbeck process with an SD of 1, drawn ten times a second."""

    def __init__(self, rng: np.random.Generator, time_constant_s: float) -> None:
        self._rng, self._keep = rng, float(np.exp(-_WANDER_TICKS / 1000 / time_constant_s))
        self._first, self._points = 0, [float(rng.standard_normal())]

    def at(self, first_tick: int, n: int) -> Floats:
        while (self._first + len(self._points) - 1) * _WANDER_TICKS < first_tick + n:
            step = np.sqrt(1 - self._keep**2) * self._rng.standard_normal()
            self._points.append(self._keep * self._points[-1] + step)
        del self._points[: first_tick // _WANDER_TICKS - self._first]
        self._first = first_tick // _WANDER_TICKS
        places = (first_tick + np.arange(n)) / _WANDER_TICKS - self._first
        return np.asarray(np.interp(places, np.arange(len(self._points)), self._points))


class Vial:
    """Its headspace wanders, fades with the gas drawn through it, and is richer after a rest."""

    def __init__(
        self, headspace_ppm: float, capacity_scc: float, settings: PathSettings, wander: Wander
    ) -> None:
        self.headspace_ppm = self._fresh_ppm = headspace_ppm
        self._capacity_scc, self._settings, self._wander = capacity_scc, settings, wander
        self._charge, self._tick = 1.0, 0

    def refill(self) -> None:
        self.headspace_ppm = self._fresh_ppm

    def __call__(self, through_sccm: Floats, is_open: Floats) -> Floats:
        settings, charge = self._settings, np.empty(len(is_open))
        bounds = [0, *(np.flatnonzero(np.diff(is_open)) + 1), len(is_open)]
        for start, stop in pairwise(bounds):
            goal, tau_s = (0, settings.surge_s) if is_open[start] else (1, _RECOVERY_S)
            fading = np.exp(-np.arange(1, stop - start + 1) / (1000 * tau_s))
            charge[start:stop] = goal + (self._charge - goal) * fading
            self._charge = charge[stop - 1]
        left = np.exp(-np.cumsum(through_sccm) / (60000 * self._capacity_scc))
        ppm: Floats = self.headspace_ppm * left * (1 + settings.surge * charge)
        ppm *= np.exp(settings.vial_wander * self._wander.at(self._tick, len(ppm)))
        self.headspace_ppm *= float(left[-1])
        self._tick += len(ppm)
        return ppm

    def rest(self, n_ticks: int) -> None:
        self._tick += n_ticks
        self._charge = 1 + (self._charge - 1) * float(np.exp(-n_ticks / (1000 * _RECOVERY_S)))


class Walls:
    """Each kind of site takes up a share of the odor, and gives it back with its own lag."""

    def __init__(self, walls: tuple[tuple[float, float], ...]) -> None:
        b, a = np.array([1 - sum(share for share, _ in walls)]), np.ones(1)
        for share, tau_s in walls:
            keep = np.exp(-0.001 / tau_s)
            b, a = polyadd(polymul(b, [1, -keep]), share * (1 - keep) * a), polymul(a, [1, -keep])
        self._b, self._a, self._state = b, a, np.zeros(len(walls))

    def __call__(self, ppm: Floats) -> Floats:
        if not len(self._state) or not (self._state.any() or ppm.any()):
            return ppm
        out, self._state = lfilter(self._b, self._a, ppm, zi=self._state)
        if abs(out[-1]) < _NOTHING_PPM and not ppm.any():
            self._state[:] = 0
        return np.asarray(out, dtype=np.float64)
