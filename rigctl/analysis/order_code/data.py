"""What the order-code analyses take."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..arrays import Array


@dataclass(frozen=True)
class Animal:
    """Responses as (glomerulus, odor, concentration), with concentrations rising.

    A latency of NaN means no response. A stimulus that was not given has NaN amplitudes.
    """

    name: str
    amplitude: Array
    latency_s: Array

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
        latest = np.nanmax(self.latency_s, initial=0)
        filled = np.where(self.given, np.nan_to_num(self.latency_s, nan=latest), np.nan)
        return np.where(np.isnan(self.latency_s).all(axis=2), np.nan, np.nanmean(filled, axis=2))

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
    method: Literal["recommended", "published"] = "recommended"
    primacy_size: int = 10
    landmarks: int = 500
    """The most glomeruli to embed. Any others are placed among them."""
    seed: int = 0

    @property
    def published(self) -> bool:
        return self.method == "published"

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose.encode()])
