"""How near tuning brings the simulator's true concentration, on rigs that it does not know.

python benchmarks/tuning.py [FIRST_SEED] [N_RIGS]
"""

import sys
from collections import defaultdict
from functools import partial

import numpy as np
from scipy import signal

from rigctl.errors import InputError, RunError
from rigctl.protocols import WhiteNoise
from support.other_plant import OtherPlant
from support.rigs import SimulatedPath, drawn
from support.tuning_errors import UNTUNED, flatness, noise, shapes

KIMS_PAIRS = ((23, 0.33), (45, 0.34), (102, 0.35), (58, 0.10), (62, 0.19), (67, 0.26))


def repeatability(seed, trials=60, plant=SimulatedPath, **more):
    """RMS deviation from the mean trial below 30 Hz, over the mean: of all, and of the worst."""
    protocol = WhiteNoise(fresh_trials=0, frozen_trials=trials, **more)
    played = noise(protocol, drawn(seed), seed, plant)
    slow = signal.sosfiltfilt(signal.butter(8, 30, fs=1000, output="sos"), played - played.mean(0))
    each = np.sqrt(np.mean(slow**2, axis=1)) / played.mean()
    return np.sqrt(np.mean(each**2)), each.max(), played[-1].mean() / played[0].mean()


def over_rigs(seeds, measure):
    """`measure(seed)` on each rig. Those on which rigctl stops the run are named, and left out."""
    found = []
    for seed in seeds:
        try:
            found.append(measure(seed))
        except (RunError, InputError) as error:
            print(f"  rig {seed} stopped: {str(error).splitlines()[0][:150]}", flush=True)
    return found


def report(seeds, plant):
    rows = defaultdict(list)
    for found in over_rigs(seeds, lambda seed: list(shapes(seed, plant=plant))):
        for name, *values in found:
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
        found = over_rigs(seeds, partial(repeatability, plant=plant, **more))
        spread, worst, last = 100 * np.array(found).T
        print(
            f"60 repeats, {name}: median {np.median(spread):.2f}%, worst rig {spread.max():.2f}%, "
            f"worst trial {worst.max():.2f}%; the last is {np.median(last):.1f}% of the first",
            flush=True,
        )
    for mean_ppm, contrast in KIMS_PAIRS:
        found = over_rigs(seeds, partial(flatness, mean=mean_ppm, contrast=contrast, plant=plant))
        off_mean, off_contrast, db = np.abs(found).max(axis=0)
        print(
            f"noise ({mean_ppm}, {contrast}), worst rig: mean {off_mean:.2%}, "
            f"contrast {off_contrast:.2%}, {db:.1f} dB",
            flush=True,
        )


def main(first=1000, n=20):
    for title, plant in (("The simulator", SimulatedPath), ("A plant of another form", OtherPlant)):
        print(title)
        report(range(first, first + n), plant)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
