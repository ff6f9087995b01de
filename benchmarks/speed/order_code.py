"""Kendall distances and non-metric MDS."""

import numpy as np
import pandas
from scipy.spatial.distance import pdist, squareform
from sklearn.isotonic import IsotonicRegression
from sklearn.manifold import MDS

from rigctl.analysis import order_code

from . import RNG, race


def amplitudes(n, odors):
    drive = RNG.standard_normal((n, 8)) @ RNG.standard_normal((8, odors))
    return np.maximum(drive, 0) + RNG.standard_normal((n, odors))


def kendall(n, odors, rounds):
    values = amplitudes(n, odors)
    race(
        f"Kendall distances, {n} x {odors}",
        lambda: order_code.kendall_distances(values),
        "pandas",
        lambda: pandas.DataFrame(values.T).corr("kendall"),
        rounds,
    )


def mds(n, n_dims):
    distances, points = order_code.kendall_distances(amplitudes(n, 65)), {}
    peer = MDS(n_dims, metric_mds=False, metric="precomputed", init="classical_mds", n_init=1)
    race(
        f"Non-metric MDS, {n} points, {n_dims} dimensions",
        lambda: points.update(rigctl=order_code.embed(distances, n_dims=n_dims).coordinates),
        "scikit-learn",
        lambda: points.update(peer=peer.fit_transform(distances)),
        3 if n < 1000 else 1,
    )
    for name, found in points.items():
        apart = pdist(found)
        fitted = IsotonicRegression().fit_transform(squareform(distances), apart)
        print(f"  stress of {name}: {np.linalg.norm(apart - fitted) / np.linalg.norm(apart):.5f}")


def main():
    kendall(429, 65, 3)
    kendall(2000, 200, 1)
    for n, n_dims in ((429, 3), (429, 10), (1500, 10)):
        mds(n, n_dims)
