"""The optimal code and the fly's hash. Neither has a peer library, so these are plain NumPy."""

import numpy as np
from scipy.special import entr

from rigctl.analysis import fly_hash, navigation_code

from . import RNG, race


def plain_programme(samples, max_words):
    edges = np.quantile(samples, np.linspace(0, 1, 257))
    counts = np.array([np.histogram(row, edges)[0] for row in samples])
    below = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))) / samples.shape[1]
    shares = (below[:, None] - below[:, :, None]).clip(min=0)
    score = entr(shares.mean(axis=0)) - entr(shares).mean(axis=0)
    score[np.tril_indices(257, -1)] = -np.inf
    best = score[0]
    for _ in range(max_words - 1):
        best = np.max(best[:, None] + score, axis=0)
    return best[-1] / np.log(2)


def plain_tags(x, wiring):
    drive = (x - x.mean(axis=1, keepdims=True)) @ wiring.T
    tags = np.zeros(drive.shape, bool)
    np.put_along_axis(tags, np.argsort(drive)[:, -100:], True, axis=1)
    return tags


def main():
    for n in (36_000, 360_000):
        samples = RNG.lognormal(RNG.normal(size=(49, 1)), 1.5, (49, n))
        race(
            f"Optimal codes to 64 words, 49 x {n}",
            lambda samples=samples: navigation_code.optimal_codes(samples, max_words=64),
            "plain NumPy",
            lambda samples=samples: plain_programme(samples, 64),
        )
    for shape in ((110, 24), (10_000, 250)):
        x, fly = RNG.exponential(size=shape), fly_hash.FlyHash(shape[1], seed=0)
        wiring = fly.wiring.toarray()
        race(
            f"Tags, {shape[0]} x {shape[1]}",
            lambda x=x, fly=fly: fly.tags(x),
            "plain NumPy",
            lambda x=x, wiring=wiring: plain_tags(x, wiring),
        )
