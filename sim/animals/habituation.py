"""Inhibition that builds up in a glomerulus with each sniff that drives it, and fades slowly.

It goes by sniffs and not by time, and each glomerulus has rates of its own, so no pair of rates
describes it exactly.
"""

import numpy as np

from ..dynamics import Floats, stream

_SPREAD = 0.25  # of the logarithm of each rate, among glomeruli


class Habituation:
    def __init__(self, seed: int, n: int, per_sniff: float, recovery_s: float) -> None:
        gains, times = stream(seed, "habituation").lognormal(0, _SPREAD, (2, n))
        self._gain, self._recovery_s = np.minimum(per_sniff * gains, 1), recovery_s * times
        self._inhibition, self._last_s = np.zeros(n), 0.0

    def sniff(self, time_s: float, who: np.typing.NDArray[np.intp], size: Floats) -> Floats:
        """What is left of the responses of the glomeruli `who`."""
        self._inhibition *= np.exp((self._last_s - time_s) / self._recovery_s)
        self._last_s = time_s
        left: Floats = np.maximum(size - self._inhibition[who], 0)
        self._inhibition[who] += self._gain[who] * left
        return left
