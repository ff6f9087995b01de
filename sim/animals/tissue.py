"""What changes under the microscope besides responses: movement, blood, bleaching and chatter."""

from dataclasses import dataclass

import numpy as np

from ..dynamics import Floats, stream
from ..settings.mouse import MouseSettings

BLOOD_PATCHES = 3  # along each side
_HEART_HZ = 9.3
_NETWORKS = 3
_DARK_STATE = 0.03  # the share of the indicator that dims within seconds, and recovers


@dataclass(frozen=True)
class Scene:
    """All that one frame depends on."""

    dff: Floats
    shift_px: Floats
    brightness: Floats
    """Of each patch of the field, after bleaching and blood."""


class _Wander:
    """Gaussian noise of unit variance that forgets with a time constant."""

    def __init__(self, rng: np.random.Generator, tau_s: float, n: int) -> None:
        self._rng, self._tau_s = rng, tau_s
        self._values: Floats = rng.standard_normal(n)

    def after(self, seconds: float) -> Floats:
        keep = float(np.exp(-seconds / self._tau_s))
        fresh = self._rng.standard_normal(len(self._values))
        self._values = keep * self._values + float(np.sqrt(1 - keep**2)) * fresh
        return self._values


class Tissue:
    def __init__(self, seed: int, n: int, settings: MouseSettings) -> None:
        self._settings, self._rng = settings, (rng := stream(seed, "tissue"))
        self._drift, self._tremor = _Wander(rng, 20, 2), _Wander(rng, 0.15, 2)
        self._blood = _Wander(rng, 1.5, 1 + BLOOD_PATCHES**2)
        self._activity = _Wander(rng, 0.2, n + _NETWORKS)
        self._networks = rng.standard_normal((n, _NETWORKS)) / np.sqrt(_NETWORKS)
        self._jolt = np.zeros(2)
        self._time_s = self._lit_s = self._dimmed = self._flush = 0.0

    def scene(self, time_s: float, frame_s: float, dff: Floats, breath: float) -> Scene:
        """One lit frame. `breath` is the air in the lungs, of the order of 1."""
        settings, rng = self._settings, self._rng
        passed_s, self._time_s = time_s - self._time_s, time_s
        self._jolt *= np.exp(-passed_s / 0.3)
        if rng.random() < frame_s / 5:
            self._jolt += rng.normal(0, 1.5, 2)
        shift = self._drift.after(passed_s) + 0.2 * self._tremor.after(passed_s) + self._jolt
        shift += np.array([0.6, 0.2]) * breath

        self._lit_s += frame_s
        self._dimmed *= np.exp(-passed_s / 5)
        self._dimmed += (1 - self._dimmed) * frame_s / 3
        fading = np.exp(-settings.bleaching_per_s * self._lit_s)
        fading *= 1 - _DARK_STATE * self._dimmed * (settings.bleaching_per_s > 0)
        # Activity draws blood, which takes light.
        self._flush += (dff.mean() / 0.03 - self._flush) * (1 - np.exp(-passed_s))
        everywhere, *patches = self._blood.after(passed_s)
        blood = 0.8 * everywhere + 0.6 * np.reshape(patches, (BLOOD_PATCHES, -1))
        blood += 0.3 * np.sin(2 * np.pi * _HEART_HZ * time_s) + 2 * self._flush

        activity = self._activity.after(passed_s)
        chatter = 0.8 * activity[_NETWORKS:] + 0.6 * self._networks @ activity[:_NETWORKS]
        return Scene(
            dff + settings.spontaneous_dff * chatter,
            settings.motion_px * shift,
            fading * (1 - settings.haemodynamics * blood),
        )
