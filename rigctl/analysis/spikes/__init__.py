"""Spike sorting for single sensilla, whose larger unit is A and whose smaller one is B."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, finite

from .sorter import MIN_RATE_HZ, UNITS, Sorted, Sorter, band_pass

__all__ = ["MIN_RATE_HZ", "UNITS", "Sorted", "Sorter", "band_pass", "sort", "sort_sensillum"]

_WARM_UP_S = 30


def sort(voltage: ArrayLike, *, rate_hz: float, **options: Any) -> Sorted:
    """Find every spike, with its label and its waveform.

    Parameters
    ----------
    voltage : array
        An extracellular recording of one sensillum, in any unit.
    rate_hz : float
        The sampling rate, in Hz.
    **options
        As for `Sorter`.

    Returns
    -------
    Sorted
    """
    sorter = Sorter(rate_hz, _WARM_UP_S, **options)
    return sorter.push(finite("voltage", voltage), last=True)


def sort_sensillum(voltage: ArrayLike, *, rate_hz: float, **options: Any) -> dict[str, Array]:
    """Find the spikes of a sensillum's two neurons.

    Parameters
    ----------
    voltage : array
        An extracellular recording of one sensillum, in any unit.
    rate_hz : float
        The sampling rate, in Hz.
    **options
        As for `Sorter`.

    Returns
    -------
    dict of arrays
        The time of each spike's largest deflection in seconds, for the larger unit "A" and the
        smaller "B". A lone unit is "A".

    Examples
    --------
    >>> times_s = sort_sensillum(voltage, rate_hz=20000)["A"]
    """
    found = sort(voltage, rate_hz=rate_hz, **options)
    return {unit: np.asarray(found.times_s[found.labels == unit]) for unit in UNITS}
