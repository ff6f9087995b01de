"""How much a signal that was recorded in trials says about each trial's location."""

from dataclasses import dataclass

import numpy as np

from rigctl.core.arrays import Array

from .comparison import LEAST_SAMPLES, Method, compare

N_WORDS = 8  # nearly all that a single sample can carry
_MOST_JACKKNIFE_GROUPS = 8


@dataclass(frozen=True)
class TrialsByLocation:
    """An odor trace or spike counts, from several trials at each location.

    Parameters
    ----------
    trials : dict of list of arrays
        By location: each trial's values during its odor.
    rate_hz : float
        The rate of those values, in Hz.
    """

    trials: dict[str, list[Array]]
    rate_hz: float

    def samples(self, sample_s: float) -> list[Array]:
        """For each location, the sums over stretches of `sample_s` seconds."""
        size, found = round(sample_s * self.rate_hz), []
        for trials in self.trials.values():
            whole = [values[: len(values) // size * size] for values in trials]
            found.append(np.concatenate([values.reshape(-1, size).sum(axis=1) for values in whole]))
        return found

    def bits(self, sample_s: float, method: Method = "recommended") -> float:
        """The information in one sample, best cut into 8 words. NaN with too few samples."""
        rows = self.samples(sample_s)
        if min(np.sum(~np.isnan(row)) for row in rows) < LEAST_SAMPLES:
            return np.nan
        return float(compare(rows, n_words=[N_WORDS], method=method).information_bits[0])

    def error_bits(self, sample_s: float, method: Method = "recommended") -> float:
        """The standard error of `bits`, by a jackknife over trials. NaN with fewer than three."""
        n_groups = min(_MOST_JACKKNIFE_GROUPS, *map(len, self.trials.values()))
        if n_groups < 3:
            return np.nan
        estimates = []
        for left_out in range(n_groups):
            others = {
                location: [values for k, values in enumerate(trials) if k % n_groups != left_out]
                for location, trials in self.trials.items()
            }
            estimates.append(TrialsByLocation(others, self.rate_hz).bits(sample_s, method))
        return float(np.std(estimates) * (n_groups - 1) ** 0.5)
