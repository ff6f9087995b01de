"""Filters that keep their state from block to block, and keyed random streams. A tick is 1 ms."""

import zlib

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

Floats = NDArray[np.float64]


def stream(seed: int, *key: str | int) -> np.random.Generator:
    """Each component draws from its own stream, so changing one leaves the others alone."""
    words = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in key]
    return np.random.default_rng([seed, *words])


class Lag:
    """A first-order low-pass along the last axis, which starts at rest."""

    def __init__(self, tau_s: float, shape: tuple[int, ...] = ()) -> None:
        keep = np.exp(-0.001 / tau_s)
        self._b, self._a = np.array([1 - keep]), np.array([1, -keep])
        self._state = np.zeros((*shape, 1))

    def __call__(self, values: Floats) -> Floats:
        out, self._state = lfilter(self._b, self._a, values, zi=self._state)
        # A decay that is left to reach denormal numbers slows all arithmetic on it.
        self._state[np.abs(self._state) < 1e-30] = 0
        return np.asarray(out, dtype=np.float64)


class Delay:
    def __init__(self, seconds: float, shape: tuple[int, ...] = ()) -> None:
        self._held = np.zeros((*shape, round(seconds * 1000)))

    def __call__(self, values: Floats) -> Floats:
        joined = np.concatenate([self._held, values], axis=-1)
        n = values.shape[-1]
        self._held = joined[..., n:]
        return joined[..., :n]
