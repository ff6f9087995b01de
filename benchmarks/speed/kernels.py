"""STA, STC and the Poisson LNP fit."""

import nemos
import numpy as np
from pyret import filtertools
from scipy.interpolate import BSpline
from scipy.signal import butter, lfilter, oaconvolve
from sklearn.linear_model import PoissonRegressor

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


def poisson_fit(minutes):
    """An exponential cell, which suits the peer. Only rigctl has to find the link."""
    lags, n = np.arange(256), 60_000 * minutes
    x = lfilter(*butter(2, 40, fs=1000), RNG.standard_normal(n + 120_000))
    drive = lfilter(lags * np.exp(-lags / 12) - 0.2 * lags * np.exp(-lags / 25), 1, x)
    counts = RNG.poisson(0.04 * np.exp(0.7 * drive / drive.std()))
    spikes = np.repeat(np.arange(n), counts[:n]) / 1000
    knots = np.pad(np.linspace(0, 16, 14) ** 2, 3, "edge")
    basis = BSpline.design_matrix(lags, knots, 3).toarray()

    def design(part):
        return oaconvolve(part[:, None], basis, axes=0)[: len(part)]

    def ours(penalty=1):
        return lnp.fit(x[:n], spikes, rate_hz=1000, n_lags=256, penalty=penalty)

    def by_sklearn():
        return PoissonRegressor(alpha=1e-5, solver="newton-cholesky").fit(ready, counts[:n])

    def by_nemos():
        options = {"regularizer": "Ridge", "regularizer_strength": 1e-5, "solver_name": "LBFGS"}
        return nemos.glm.GLM(**options).fit(ready, counts[:n])

    ready, held_out = design(x[:n]), design(x[n:])  # ours always includes that work
    title = f"Poisson LNP fit, {minutes} min, 256 lags"
    race(f"{title}, fixed penalty", ours, "scikit-learn", by_sklearn)
    race(
        f"{title}, fixed penalty",
        ours,
        "scikit-learn, with its design",
        lambda: (design(x[:n]), by_sklearn()),
    )
    race(f"{title}, fixed penalty", ours, "nemos", by_nemos, rounds=3)
    race(f"{title}, with our penalty search", lambda: ours(None), "scikit-learn", by_sklearn)
    for name, mean in (
        ("rigctl, fixed", ours().predict(x[n:])),
        ("rigctl, searched", ours(None).predict(x[n:])),
        ("scikit-learn", by_sklearn().predict(held_out)),
        ("nemos", np.asarray(by_nemos().predict(held_out))),
    ):
        gain = counts[n:] @ np.log(mean / mean.mean()) / counts[n:].sum() / np.log(2)
        print(f"  held-out likelihood of {name}: {gain:.4f} bits per spike")


def main():
    kernels(1)
    kernels(10)
    poisson_fit(1)
    poisson_fit(10)
