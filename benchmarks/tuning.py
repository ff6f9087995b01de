"""How near tuning brings the simulator's true concentration, on rigs that it does not know.

python benchmarks/tuning.py [FIRST_SEED] [N_RIGS]
"""

import sys
from collections import defaultdict

import numpy as np
from scipy import signal

from rigctl.delivery import shaping
from rigctl.protocols import Staircase, Triangles, WhiteNoise
from rigs import deliver, drawn

KIMS_PAIRS = ((23, 0.33), (45, 0.34), (102, 0.35), (58, 0.10), (62, 0.19), (67, 0.26))
# A static calibration at its best: the nominal headspace is the true one as the run starts.
UNTUNED = {"delivery": {"tuning": False}}


def low_passed(values, hz):
    return signal.sosfiltfilt(signal.butter(2, hz, fs=1000, output="sos"), values)


def errors(protocol, rig, seed):
    """By condition, in each play: the RMS error during the odor, over the request's peak."""
    found = defaultdict(list)
    for proof, true, program in deliver(protocol, rig, seed):
        request = 1000 * shaping.asked(program)["acetone"]
        wrong = (true - low_passed(request, 10))[slice(*proof.odor_ticks)]
        found[proof.condition].append(np.sqrt(np.mean(wrong**2)) / request.max())
    return np.array(list(found.values()))


def shapes(seed, triangles=9):
    """The worst shape's error in its fifth trial, which is the sixth play with the probe."""
    rig = drawn(seed)
    for name, make in (
        ("triangles", lambda **more: Triangles(shapes=triangles, repeats=5, **more)),
        ("staircase", lambda **more: Staircase(repeats=5, **more)),
    ):
        tuned, static = (errors(make(**more), rig, seed) for more in ({}, UNTUNED))
        yield name, tuned[:, 0].max(), tuned[:, -1].max(), static[:, -1].max()


def noise(protocol, rig, seed):
    return np.array([true[2000:10000] for _, true, _ in deliver(protocol, rig, seed)])


def repeatability(seed, trials=60, **more):
    """RMS deviation from the mean trial below 30 Hz, over the mean: of all, and of the worst."""
    played = noise(WhiteNoise(fresh_trials=0, frozen_trials=trials, **more), drawn(seed), seed)
    slow = signal.sosfiltfilt(signal.butter(8, 30, fs=1000, output="sos"), played - played.mean(0))
    each = np.sqrt(np.mean(slow**2, axis=1)) / played.mean()
    return np.sqrt(np.mean(each**2)), each.max(), played[-1].mean() / played[0].mean()


def flatness(seed, mean, contrast, trials=6):
    """Errors of the mean and the contrast, and the range in dB of 3 Hz bands up to 30 Hz."""
    protocol = WhiteNoise(mean_ppm=mean, contrast=contrast, fresh_trials=trials, frozen_trials=0)
    played = noise(protocol, drawn(seed, fast=True), seed)
    power = np.mean(np.abs(np.fft.rfft(played)) ** 2, axis=0)[1:241].reshape(10, -1).mean(axis=1)
    got = played.std() / played.mean()
    return played.mean() / mean - 1, got / contrast - 1, np.ptp(10 * np.log10(power))


def main(first=1000, n=20):
    seeds, rows = range(first, first + n), defaultdict(list)
    for name, *values in (row for seed in seeds for row in shapes(seed)):
        rows[name].append(values)
    for name, values in rows.items():
        first_play, tuned, static = 100 * np.array(values).T
        print(
            f"{name}: median {np.median(tuned):.2f}%, worst {tuned.max():.2f}% (first trial: "
            f"{np.median(first_play):.2f}%, {first_play.max():.2f}%); "
            f"static {np.median(static):.2f}%; "
            f"{np.median(static / tuned):.1f} times closer, {np.min(static / tuned):.1f} at least",
            flush=True,
        )
    for name, more in (
        ("corrected", {}),
        ("no reference puffs", {"delivery": {"reference": False}}),
        ("uncorrected", UNTUNED),
    ):
        spread, worst, last = 100 * np.array([repeatability(seed, **more) for seed in seeds]).T
        print(
            f"60 repeats, {name}: median {np.median(spread):.2f}%, worst rig {spread.max():.2f}%, "
            f"worst trial {worst.max():.2f}%; the last is {np.median(last):.1f}% of the first",
            flush=True,
        )
    for pair in KIMS_PAIRS:
        mean, contrast, db = np.abs([flatness(seed, *pair) for seed in seeds]).max(axis=0)
        print(f"noise {pair}, worst rig: mean {mean:.2%}, contrast {contrast:.2%}, {db:.1f} dB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
