"""Model neurons and coloured stimuli, drawn at random, with known rates."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import butter, lfilter
from scipy.special import expit

RATE_HZ, N_LAGS = 1000, 300
SHAPES = {
    "sigmoid": lambda v, k: expit((1 + 2 * k) * (v - k)),
    "exponential": lambda v, k: np.exp((0.5 + 0.4 * k) * v),
    "rectified": lambda v, k: np.maximum(v + 1.2 * k, 0),
    "soft": lambda v, k: np.logaddexp(0, (1 + 2 * k) * v),
    "square": lambda v, k: np.maximum(v + 0.5 + k, 0) ** 2,
    "hill": lambda v, k: 1 - 1 / (1 + (np.maximum(v + 2, 0) / (2 + k)) ** 3),
}


@dataclass
class Cell:
    """An LNP neuron behind tubing that smears noise flat to 30 Hz."""

    seed: int
    tubing_s: float | None = None

    def __post_init__(self):
        rng = self.rng = np.random.default_rng(self.seed)
        t = np.maximum(np.arange(N_LAGS) / RATE_HZ - rng.uniform(0, 0.03), 0)
        tau, order = np.exp(rng.uniform(np.log(0.004), np.log(0.02))), rng.integers(1, 4)
        fast, slow = (t**order * np.exp(-t / each) for each in (tau, tau * rng.uniform(1.5, 2.5)))
        kernel = fast / fast.sum() - rng.choice([0, 0.5, 0.9]) * slow / slow.sum()
        self.kernel = kernel / np.linalg.norm(kernel)
        self.shape, self._k = str(rng.choice(list(SHAPES))), rng.random()
        self.mean_hz, drawn = rng.uniform(25, 70), rng.uniform(0.02, 0.06)
        self.tubing_s = drawn if self.tubing_s is None else self.tubing_s
        drive = self._drive(self.stimulus(60))
        self._sd = drive.std()
        self._gain = self.mean_hz / SHAPES[self.shape](drive / self._sd, self._k).mean()

    def stimulus(self, seconds):
        noise = lfilter(*butter(4, 30, fs=RATE_HZ), self.rng.standard_normal(RATE_HZ * seconds))
        keep = np.exp(-1 / RATE_HZ / self.tubing_s) if self.tubing_s else 0
        return 60 + 100 * lfilter([1 - keep], [1, -keep], noise)

    def rate(self, stimulus):
        return self._gain * SHAPES[self.shape](self._drive(stimulus) / self._sd, self._k)

    def spikes(self, stimulus, repeats=1):
        counts = self.rng.poisson(repeats * self.rate(stimulus) / RATE_HZ)
        return (np.repeat(np.arange(len(counts)), counts) + 0.5) / RATE_HZ

    def _drive(self, stimulus):
        return np.convolve(stimulus - 60, self.kernel)[: len(stimulus)]
