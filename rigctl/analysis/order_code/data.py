"""What the order-code analyses take."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from rigctl.core.arrays import Array
from rigctl.errors import InputError

PEAK_WINDOW_S, SMOOTHING_S = 0.3, 0.1


def amplitudes(dff: Array, times_s: Array, *, smoothed: bool = True) -> Array:
    """The peak in the first 300 ms of (..., time), smoothed, since a single frame is noisy."""
    frames = max(round(SMOOTHING_S / (times_s[1] - times_s[0])), 1) if smoothed else 1
    window = (times_s >= 0) & (times_s <= PEAK_WINDOW_S + 1e-9)
    peaks: Array = ndimage.uniform_filter1d(dff, frames, axis=-1)[..., window].max(axis=-1)
    return peaks.astype(float)


Encoder = Callable[[Array], dict[str, Array]]
"""From (glomerulus, dimension) coordinates to (odor, concentration, feature) vectors.

It gives one array for each variant of its code, the default first. Zeros mean no vector.
"""


@dataclass(frozen=True)
class Odor:
    name: str
    chemical_class: str | None = None
    at: tuple[str, ...] = ("",)
    """Its concentrations, lowest first, by name."""
    parts: tuple[str, ...] = ()
    """The two odors of a mixture."""
    share: float = 0.5
    """How much of a mixture is the second."""

    @property
    def is_acid(self) -> bool:
        return not self.parts and "acid" in (self.chemical_class or self.name).casefold()


@dataclass(frozen=True)
class Animal:
    """Responses as (glomerulus, odor, concentration), with concentrations rising.

    A latency of NaN means no response. A stimulus that was not given has NaN amplitudes.
    """

    name: str
    amplitude: Array
    latency_s: Array
    averaged_latency_s: Array | None = None
    """As (glomerulus, odor), from traces that were averaged over concentrations."""
    rois: Array | None = None
    """Each glomerulus's number in the animal's first session. Default: its row."""

    def __post_init__(self) -> None:
        if np.ndim(self.amplitude) != 3 or np.shape(self.amplitude) != np.shape(self.latency_s):
            raise InputError(
                f"{self.name}: amplitude is {np.shape(self.amplitude)} and latency_s is "
                f"{np.shape(self.latency_s)}, but both must be (glomerulus, odor, concentration)."
            )
        known = np.isfinite(self.amplitude)
        if (known != known[:1]).any() or not known.any(axis=2).all():
            raise InputError(
                f"{self.name}: amplitudes may be NaN only for a whole stimulus, and each odor "
                "needs one concentration. Write 0 for no response."
            )

    @classmethod
    def untimed(cls, name: str, amplitudes: Array) -> "Animal":
        """From (glomerulus, odor) amplitudes alone."""
        return cls(name, amplitudes[..., None], np.full((*amplitudes.shape, 1), np.nan))

    @property
    def given(self) -> Array:
        """Which stimuli it got, as (odor, concentration)."""
        found: Array = np.isfinite(self.amplitude[0])
        return found

    @property
    def tuning(self) -> Array:
        """Amplitudes as (glomerulus, odor), averaged over concentrations."""
        mean: Array = np.nanmean(self.amplitude, axis=2)
        return mean

    @property
    def odor_latency_s(self) -> Array:
        """As (glomerulus, odor), averaged over concentrations; no response counts as the latest."""
        if self.averaged_latency_s is not None:
            return self.averaged_latency_s
        latest = np.nanmax(self.latency_s, initial=0)
        filled = np.where(self.given, np.nan_to_num(self.latency_s, nan=latest), np.nan)
        return np.where(np.isnan(self.latency_s).all(axis=2), np.nan, np.nanmean(filled, axis=2))

    def part(self, rows: Array) -> "Animal":
        """Some of its glomeruli."""
        responses = self.amplitude[rows], self.latency_s[rows], self.odor_latency_s[rows]
        return Animal(self.name, *responses, rows if self.rois is None else self.rois[rows])

    def shuffled(self, rng: np.random.Generator, axis: int) -> "Animal":
        """Each amplitude keeps its latency, but moves to any glomerulus (0) or odor (1)."""
        if axis == 0:
            order = np.argsort(rng.random(self.amplitude.shape), axis=0)
        else:
            order = np.argsort(rng.random((*self.amplitude.shape[:2], 1)), axis=1)
        moved = (np.take_along_axis(a, order, axis) for a in (self.amplitude, self.latency_s))
        return Animal(self.name, *moved)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The `order_code` settings, and the size of a primacy set."""

    method: Literal["recommended", "published"] = "recommended"
    primacy_size: int = 10
    n_dims: int | None = None
    max_dims: int = 20
    landmarks: int = 500
    shuffles: int = 1000
    surrogates: int = 20
    seed: int = 0

    @property
    def published(self) -> bool:
        return self.method == "published"

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose.encode()])
