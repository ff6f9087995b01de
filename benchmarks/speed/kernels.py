"""STA and STC."""

import numpy as np
from pyret import filtertools

from rigctl.analysis import lnp

from . import RNG, race


def kernels(minutes):
    x = RNG.standard_normal(60_000 * minutes)
    spikes = (np.flatnonzero(RNG.random(len(x)) < 0.05) + 0.5) / 1000
    times, options = np.arange(len(x)) / 1000, {"rate_hz": 1000, "n_lags": 256}
    for name in ("sta", "stc"):
        race(
            f"{name.upper()}, {minutes} min, 256 lags",
            lambda name=name: getattr(lnp, name)(x, spikes, **options),
            "pyret",
            lambda name=name: getattr(filtertools, name)(times, x, spikes, 256),
        )


def main():
    kernels(1)
    kernels(10)
