"""A lab's files in every format that rigctl reads, at `k` times a usual size."""

import h5py
import numpy as np
import pandas
import tifffile
from pyabf.abfWriter import writeABF1
from scipy import ndimage, signal
from scipy.io import savemat

from support.simulated_mice import mice

RATE_HZ = 10_000


def write_cell(folder, k, rng):
    """A minute of noise and voltage, 50 sweeps, and 20 PID pulses."""
    n = 60 * RATE_HZ * k
    pid = signal.lfilter([0.1], [1, -0.99], rng.standard_normal(n))
    fired = rng.random(n) < 30 / RATE_HZ * np.exp(np.roll(pid, 200))
    spike = np.diff(signal.windows.gaussian(20, 3))
    voltage = np.convolve(fired, 5 * spike, "same") + 0.05 * rng.standard_normal(n)
    arrays = {"pid": pid, "voltage": voltage}
    np.savez(folder / "cell.npz", **arrays)
    savemat(folder / "cell.mat", arrays)
    with h5py.File(folder / "cell.h5", "w") as file:
        file.update(arrays)
    writeABF1(pid[None], str(folder / "cell.abf"), RATE_HZ)
    table = pandas.DataFrame({"time_s": np.arange(n) / RATE_HZ, "pid": pid.round(4)})
    table.to_csv(folder / "cell.csv", index=False)
    table[: n // 100].to_excel(folder / "cell.xlsx", index=False)
    for sweep in range(50 * k):
        table[:2000].to_csv(folder / f"sweep{sweep}.csv", index=False)
    valve = np.arange(60_000 * k) % 3000 // 500 == 2
    answer = signal.lfilter([0.02], [1, -0.98], valve) + 0.01 * rng.standard_normal(len(valve))
    np.savez(folder / "pulses.npz", valve=valve * 5.0, pid=answer)


def write_bulb(folder, k, rng):
    """Six trials of 128 x 128 frames at 50 Hz, with 49 spots."""
    spots = np.zeros((128, 128))
    spots[tuple(np.mgrid[16:128:16, 16:128:16] + rng.integers(-3, 4, (2, 7, 7)))] = 1
    gains = ndimage.gaussian_filter(spots * rng.random((3, 128, 128)) ** 3, (0, 2.5, 2.5))
    since_s = np.maximum(np.arange(100) / 50 - 1.1, 0)[:, None, None]
    means = 1000 + 4e4 * ndimage.gaussian_filter(spots, 2.5)
    means = means + 1e5 * gains[:, None] * since_s * np.exp(-since_s / 0.2)
    tifffile.imwrite(
        folder / "movie.tif", np.tile(rng.poisson(np.vstack([*means] * 2)).astype("u2"), (k, 1, 1))
    )
    trials = pandas.DataFrame({"on_s": 1 + 2 * np.arange(6 * k), "odor": list("abc") * 2 * k})
    trials.to_csv(folder / "trials.csv", index=False)

    np.savez(folder / "lines.npz", camera=5.0 * ((np.arange(12_000 * k) - 5) % 20 < 10))


def write_tables(folder, k, rng):
    """200 glomeruli, 100 odors, a plume of 10,000 samples, and a panel of 30 odors."""
    (mouse,), odors, _ = mice("odor-space", 9, sizes=[200 * k])
    tuning = pandas.DataFrame(mouse.tuning, columns=[odor.name for odor in odors])
    tuning.to_csv(folder / "glomeruli.csv", index=False)
    names = [f"odor {n}" for n in range(100 * k)]
    pandas.DataFrame(rng.exponential(size=(len(names), 24)), names).add_prefix("Or").to_csv(
        folder / "receptors.csv"
    )
    plume = rng.lognormal(np.arange(8) / 4, 1, (10_000 * k, 8))
    pandas.DataFrame(plume).add_prefix("place ").to_csv(folder / "plume.csv", index=False)
    panel = pandas.DataFrame({"odor": names[: 30 * k], "headspace_ppm": 200})
    panel.to_csv(folder / "panel.csv", index=False)


def write_all(folder, k, seed):
    for write in (write_cell, write_bulb, write_tables):
        write(folder, k, np.random.default_rng(seed))
