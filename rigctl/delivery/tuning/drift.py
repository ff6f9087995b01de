"""Follows a gain that fades steadily: a vial's with its use, or a lamp's with time."""

import numpy as np

_JUMP_SDS = 6


class Drift:
    """A Kalman filter on the gain's logarithm and its slope. The gain starts at 1."""

    def __init__(self, *, slope_sd: float, wander_sd: float, sd: float = 3e-4) -> None:
        """The first two are per unit of whatever wears the gain. `sd` is that of its start."""
        self._state, self._spread = np.zeros(2), np.diag([sd**2, slope_sd**2])
        self._wander = np.diag([wander_sd**2, (0.005 * slope_sd) ** 2])

    def after(self, wear: float = 0.0) -> float:
        return float(np.exp(self._state[0] + wear * self._state[1]))

    def scale(self, factor: float) -> None:
        self._state[0] += np.log(factor)

    def wear(self, amount: float) -> None:
        move = np.array([[1, amount], [0, 1]])
        self._state = move @ self._state
        self._spread = move @ self._spread @ move.T + amount * self._wander

    def see(self, gain: float, relative_sd: float) -> None:
        surprise = np.log(gain) - self._state[0]
        if surprise**2 > _JUMP_SDS**2 * (self._spread[0, 0] + relative_sd**2):
            self._spread[0, 0] += surprise**2  # a knob was turned, which is no trend
        trust = self._spread[:, 0] / (self._spread[0, 0] + relative_sd**2)
        self._state = self._state + trust * surprise
        self._spread = self._spread - np.outer(trust, self._spread[0])
