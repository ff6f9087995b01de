"""Sessions for the window to open, `k` times a usual size. Imports cost less than simulations."""

from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter

import rigctl
from rigctl.model.results import Results, plain
from rigctl.storage.derived import DerivedWriter

RNG = np.random.default_rng(7)


def imported(folder, k, trial_s, sources, **options):
    """100 k trials of 10 k conditions."""
    on_s = (np.arange(100 * k) + 0.6) * trial_s
    names = [f"odor-{n % (10 * k)}" for n in range(len(on_s))]
    folder.mkdir(parents=True)
    np.savetxt(folder / "valve.csv", np.c_[on_s, on_s + 0.2], delimiter=",", header="on_s,off_s")
    (folder / "conditions.csv").write_text("\n".join(["condition", *names]))
    files = {name: folder / f"{name}.csv" for name in ("valve", "conditions")}
    for name, values in sources.items():
        np.save(files.setdefault(name, folder / f"{name}.npy"), values)
    return rigctl.import_files(folder / "s.zarr", **files, **options)


def fly_session(folder, k):
    """Trials of 0.4 s and a last one of 12 k s, at 10 kHz, with about 60 spikes a second."""
    n = 52_000 * k
    odor = 25 * gaussian_filter(RNG.normal(size=n), 10)
    spikes = RNG.random(n) < 0.06 * np.exp(0.15 * np.roll(odor, 50))
    spikes[1:] &= np.convolve(spikes, np.ones(3))[: n - 1] == 0
    at = np.arange(-15, 16) / 3
    voltage = np.convolve(
        np.kron(spikes, np.eye(10)[0]), (at**2 - 1) * np.exp(-(at**2) / 2), "same"
    )
    sources = {"stimulus": 66 + odor, "voltage": voltage + RNG.normal(0, 0.04, 10 * n)}
    imported(folder, k, 0.4, sources, rate_hz={"stimulus": 1000, "voltage": 10_000})


def mouse_session(folder, k):
    """About 200 k ROIs on 648 x 648 or 2048 x 2048 pixels. Only the first trial has frames, and
    its results are shuffled to stand for those of every trial and condition.
    """
    side = round(2048 * np.sqrt(k / 10))
    cell, within = np.divmod(np.indices((side, side)), 45)
    inside = (np.hypot(*(within - 22)) < 14) & (cell < side // 45).all(axis=0)
    labels = (inside * (cell[0] * (side // 45) + cell[1] + 1)).astype(np.uint16)
    rest = (1000 + 400 * inside).astype(np.uint16)
    onset_s = RNG.uniform(0.03, 0.6, labels.max() + 1)
    noise = RNG.poisson(900, (side + 40 * 45, side)).astype(np.uint16)
    rises = np.clip((np.arange(40)[:, None] / 25 - 0.88 - onset_s) / 0.1, 0, 1) * (onset_s < 0.3)
    movie = [
        rest + noise[45 * n :][:side] + (200 * r).astype(np.uint16)[labels] * inside
        for n, r in enumerate(rises)
    ]
    sources = {"movie": movie, "rois": labels, "stimulus": RNG.normal(size=150_000 * k)}
    hints = {"rate_hz": {"movie": 25, "stimulus": 1000}, "time_axis": {"movie": 1}}
    session = imported(folder, k, 1.5, sources, movie_start_s=0, **hints)

    results, trials = session.derived.results(), session.trials
    summary, arrays, (one,) = results.summary, results.arrays, session.results["glomeruli"].values()
    names = sorted({trial.condition for trial in trials})
    orders = [RNG.permutation(labels.max()) for _ in names]
    for name, order in zip(names, orders, strict=True):
        found = {
            key: np.array(v, float)[order] for key, v in one.items() if np.size(v) == len(order)
        }
        found["primacy_set"] = np.argsort(found["latency_s"])[:10]
        summary["glomeruli"][name] = one | plain(found)
    named = [
        {"trial": t.index, "odor": t.condition, "decoded": t.condition, "similarity": RNG.random()}
        for t in trials
    ]
    summary["decoding"] = {"trials": named, "n_tested": len(named), "accuracy": 1}
    scores = [{"trial": t.index, "condition": t.condition, "novelty": RNG.random()} for t in trials]
    summary["novelty"], summary["imaging"]["left_out"] = {"trials": scores}, {}
    arrays["glomeruli_dff"] = arrays["glomeruli_dff"][0][orders].repeat(4, axis=2)  # as at 100 Hz
    arrays["glomeruli_times_s"] = np.linspace(-0.5, 0.6, arrays["glomeruli_dff"].shape[2])
    arrays["response_maps"] = np.broadcast_to(arrays["response_maps"], (len(names), side, side))
    for name in ("trial_latency_s", "trial_amplitude"):
        arrays[name] = arrays[name].repeat(len(trials), axis=0)
    DerivedWriter(session.derived.path, session.settings).save(results, complete=True)


def late_results(path):
    """Much as the live analysis would send them, with every curve changed."""
    summary, arrays = _live(path)
    changed = {n: a * RNG.uniform(0.9, 1) for n, a in arrays.items() if a.dtype.kind == "f"}
    kept = {n: a for n, a in arrays.items() if n.endswith(("raster", "_s"))}
    return Results(summary, arrays | changed | kept)


@cache
def _live(path):
    derived = rigctl.open_session(path).derived
    names = {f.parent.name for f in derived.path.glob("results/*/zarr.json")}
    final_only = ("response_maps", "responsive_rois", "pieces", "repeats")
    arrays = {name: derived.array(name) for name in names if not name.endswith(final_only)}
    if n := len(derived.summary.get("glomeruli", ())):
        arrays["response_maps"] = RNG.random((n, *[int(1024 / np.sqrt(n))] * 2), np.float32)
    return derived.summary, arrays
