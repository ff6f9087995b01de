"""A synthetic plume: a meandering ribbon of odor with filaments inside, and no measured data.

The ribbon is Gaussian in section and conserves its flux as it widens. Its centre wanders across
and out of the plane of view, and a log-normal field with a -5/3 spectrum breaks it up. The wind
carries both along unchanged. All are sums of seeded waves, so a seed gives one plume at any
points and at any rate of sampling.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, finite, positive
from rigctl.errors import InputError, suggest

Setting = Literal["turbulent", "boundary"]

# The field of view, camera and source tube of Victor et al. (2019).
SHAPE_PX, PIXEL_CM, RATE_HZ = (216, 405), 0.074, 15.0
_SOURCE_CM = 0.4
CAMERA_NOISE = 0.003  # of the source's concentration; our guess

_N_WAVES = 96
_BATCH = 1 << 20


@dataclass(frozen=True)
class _Air:
    spread: float  # the ribbon's SD, per cm downwind
    meander: float  # the SD of its centre, per cm downwind
    lift: float  # the same, out of the plane
    filaments: float  # the SD of log concentration inside it


_SETTINGS = {
    "turbulent": _Air(spread=0.04, meander=0.11, lift=0.11, filaments=1.0),
    # A floor damps the eddies, and shear smears the odor sideways.
    "boundary": _Air(spread=0.11, meander=0.025, lift=0.0, filaments=0.25),
}


class Plume:
    """A synthetic plume, from a source at (0, 0), with x running downwind.

    Concentrations are shares of the source's.

    Parameters
    ----------
    setting : str
        The kind of air, such as "turbulent".
    seed : int
        Fixes the random draws.
    speed_cm_s : float
        The wind, in cm/s.
    """

    def __init__(self, setting: str = "turbulent", *, seed: int, speed_cm_s: float = 10.0) -> None:
        if setting not in _SETTINGS:
            raise InputError(
                f'There is no synthetic plume "{setting}". {suggest(setting, _SETTINGS)}'
            )
        positive("speed_cm_s", speed_cm_s)
        self._air, self._speed, self._seed = _SETTINGS[setting], speed_cm_s, seed
        rng = np.random.default_rng(seed)
        self._meander, self._lift = _Waves(rng, 4, 30, False), _Waves(rng, 4, 30, False)
        self._filaments = _Waves(rng, 0.7, 6, True)

    def at(self, points_cm: ArrayLike, times_s: ArrayLike) -> Array:
        """(point, time) concentrations at (point, 2) positions: downwind, then across."""
        points, times = finite("points_cm", points_cm, 2), finite("times_s", times_s)
        if points.shape[1] != 2:
            raise InputError(f"points_cm must be (point, 2), not {points.shape}.")
        air, (x, y) = self._air, points.T[..., None].astype(np.float32)
        variance = _SOURCE_CM**2 + (air.spread * x) ** 2
        # Filaments take a few source widths to form.
        log_sd = air.filaments * -np.expm1(-np.abs(x) / (8 * _SOURCE_CM))
        found = np.empty((len(points), len(times)), np.float32)
        step = max(1, _BATCH // max(len(points), _N_WAVES))
        for k in range(0, len(times), step):
            blown = self._speed * times[k : k + step]
            across = y - air.meander * x * self._meander(points, blown)
            above = air.lift * x * self._lift(points, blown)
            patchy = log_sd * self._filaments(points, blown) - log_sd**2 / 2
            ribbon = np.exp(patchy - (across**2 + above**2) / (2 * variance))
            found[:, k : k + step] = np.minimum(_SOURCE_CM**2 / variance * ribbon, 1) * (x >= 0)
        return found

    def filmed(self, pixels: ArrayLike, n_frames: int, noise: float = CAMERA_NOISE) -> Array:
        """Sample some pixels of a noisy movie of the plume, of `SHAPE_PX` at `RATE_HZ`.

        Parameters
        ----------
        pixels : array of (..., 2)
            Rows and columns.
        n_frames : int
        noise : float
            The camera's standard deviation, as a share of the source.

        Returns
        -------
        numpy.ndarray
            As (..., time).
        """
        rows, columns = np.moveaxis(np.asarray(pixels), -1, 0)
        points = PIXEL_CM * np.column_stack([columns.ravel(), rows.ravel() - SHAPE_PX[0] / 2])
        clean = self.at(points, np.arange(n_frames) / RATE_HZ)
        clean += noise * np.random.default_rng([self._seed, 1]).standard_normal(clean.shape, "f4")
        return clean.reshape(*rows.shape, n_frames)


class _Waves:
    """A field of unit variance that the wind carries along."""

    def __init__(
        self, rng: np.random.Generator, shortest_cm: float, longest_cm: float, oblique: bool
    ) -> None:
        lengths = np.exp(rng.uniform(np.log(shortest_cm), np.log(longest_cm), _N_WAVES))
        angles = rng.uniform(-np.pi / 2, np.pi / 2, _N_WAVES) * oblique
        self._numbers = 2 * np.pi / lengths * np.array([np.cos(angles), np.sin(angles)])
        self._phases = rng.uniform(0, 2 * np.pi, _N_WAVES)
        self._heights = np.sqrt(2 * lengths ** (2 / 3) / np.sum(lengths ** (2 / 3)))

    def __call__(self, points: Array, blown_cm: Array) -> Array:
        here = points @ self._numbers + self._phases
        turns = np.outer(self._numbers[0] / (2 * np.pi), blown_cm)
        then = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
        weights = np.hstack([self._heights * np.cos(here), self._heights * np.sin(here)])
        field: Array = weights.astype(np.float32) @ np.vstack([np.cos(then), np.sin(then)])
        return field
