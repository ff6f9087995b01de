"""Codes for navigation and the fly's hash: exactness, speed, and results on real tables.

python benchmarks/plumes_and_tags.py [FOLDER]

FOLDER holds the real recordings. Simulated sessions come last, and take a few minutes.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas
from scipy import signal

import rigctl
from rigctl.analysis import fly_hash
from rigctl.analysis import navigation_code as nav
from rigctl.analysis.plume import SHAPE_PX, Plume
from rigctl.io.inputs.odor_responses import read_responses
from rigctl.io.inputs.plumes import read_readings
from rigctl.protocols.starters import FLY, MOUSE
from support.information import brute_force, information

WORDS = (2, 3, 4, 8, 16)


def exactness(n_cases=300):
    rng, worst = np.random.default_rng(1), 0
    for _ in range(n_cases):
        rows = [
            rng.poisson(rng.uniform(0.5, 4), rng.integers(3, 40)) for _ in range(rng.integers(2, 6))
        ]
        n_words, penalty = rng.integers(2, 5), rng.choice([0, 0.05, 0.2, -0.3])
        code = nav.optimal_code(rows, n_words=n_words, penalty=penalty)
        score = np.dot(information(rows, code.cuts), (1, -penalty))
        worst = max(worst, abs(score - brute_force(rows, n_words, penalty)))
    print(f"{n_cases} tied, ragged cases: at most {worst:.1g} bits from brute force")
    rows = rng.lognormal(rng.normal(size=(49, 1)), 1.5, (49, 36_000))
    times = []
    for _ in range(5):
        start = time.perf_counter(), time.process_time()
        nav.optimal_codes(rows, max_words=64)
        times.append(np.subtract((time.perf_counter(), time.process_time()), start))
    print("49 x 36,000, every M to 64: {:.3f} s, {:.3f} s of CPU".format(*np.median(times, axis=0)))


def bias():
    noise = np.random.default_rng(2).standard_normal((50, 16, 900))
    for memory in (0, 0.9):
        sets = signal.lfilter([1], [1, -memory], noise)
        for method in ("recommended", "published"):
            best = pandas.DataFrame(
                nav.compare(x, n_words=[8], method=method).iloc[0] for x in sets
            )
            found = best[["raw_bits", "information_bits", "heldout_bits"]].agg(["mean", "std"])
            print(
                f"16 identical locations, lag-one r = {memory}, {method}:",
                found.round(4).to_dict("list"),
            )


def three_codes(table, column="information_bits"):
    return table.pivot_table(index="code", columns="n_words", values=column)


def plumes(seeds=range(101, 106)):
    points = nav.jittered(nav.grids(SHAPE_PX)["full"])
    for setting, noise in (("turbulent", 0.003), ("boundary", 0.003), ("turbulent", 0.0003)):
        films = [Plume(setting, seed=seed).filmed(points, 36_000, noise) for seed in seeds]
        tables = [nav.compare(rows, n_words=WORDS) for film in films for rows in film]
        bits = three_codes(pandas.concat(tables))
        print(
            f"Synthetic {setting} plume, noise {noise}: optimal bits",
            bits.loc["optimal"].round(3).tolist(),
        )
        print((bits / bits.loc["optimal"]).round(3))
        for n in (2, 3):
            cuts = [nav.optimal_code(film[0], n_words=n).quantiles for film in films]
            print(f"  quantiles of the cuts for {n} words:", np.mean(cuts, axis=0).round(2))


def whiffs(folder):
    places = read_readings(str(folder / "plume/whiffs.csv"), "distance_m", "mean_concentration", 8)
    table = nav.compare(places.values(), n_words=WORDS)
    for column in ("raw_bits", "information_bits", "heldout_bits"):
        print(
            f"Whiffs in 8 bins of distance, {column}", three_codes(table, column).round(3), sep="\n"
        )
    print("  cut for 2 words at quantile", nav.optimal_code(places.values(), n_words=2).quantiles)


def receptors(folder):
    x = read_responses(str(folder / "receptor-table/Hallem_Carlson_2006.csv")).values
    search = fly_hash.compare_searches(x, seed=101, repeats=50)
    print(search.pivot_table(index="method", columns="tag_size", values="precision").round(3))
    novelty = fly_hash.correlations(fly_hash.compare_filters(x, seed=101, repeats=50))
    print(novelty.pivot_table(index="filter", columns="decay", values="correlation").round(3))
    mixtures = pandas.concat(fly_hash.mixture_trials(x, seed=seed) for seed in range(101, 106))
    print(mixtures.drop(columns="background").groupby("state").mean().round(3).T)


def sessions(scratch, seed=101):
    options = {"sim": True, "seed": seed, "speed": "max"}
    fly = rigctl.run(FLY / "plume.toml", FLY / "rig.toml", scratch / "fly.zarr", **options)
    rigctl.navigation_report(fly, scratch / "fly", on_finding=print)
    errors = [fly.delivery(trial.index).error for trial in fly.trials]
    print(f"  median delivery error {np.median(errors):.2%} of a trial's peak")

    changes = {"rig.simulation.habituation_per_sniff": 0.012, "rig.simulation.glomeruli": 60}
    changes |= {"rig.camera.shape_px": [128, 128]}
    files = MOUSE / "habituation.toml", MOUSE / "rig-two-lines.toml", scratch / "mouse.zarr"
    mouse = rigctl.run(*files, overrides=changes, **options)
    rigctl.hash_report(mouse, scratch / "mouse", on_finding=print)
    sniffs_hz = mouse.results["sniff"]["count"] / mouse.duration_s
    print(f"  the simulator's rates are about {0.012 * sniffs_hz:.3f} and 0.01")
    novelty = pandas.DataFrame(mouse.results["novelty"]["trials"]).dropna().novelty
    print("  novelty of the first 3 trials", novelty[:3].tolist(), "then", novelty[3:].median())


if __name__ == "__main__":
    exactness()
    bias()
    plumes()
    for folder in map(Path, sys.argv[1:]):
        whiffs(folder)
        receptors(folder)
    with tempfile.TemporaryDirectory() as scratch:
        sessions(Path(scratch))
