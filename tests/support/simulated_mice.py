"""The simulated bulb's responses to the starter panels, without the rig or the camera."""

import numpy as np
import pandas

import rigctl
from rigctl.analysis.order_code import Animal, Odor
from rigctl.api.panels import load_vials, plan_loadings
from rigctl.model.panel import Stimulus
from rigctl.protocols.starters import MOUSE
from rigctl.sim.animals.bulb import Bulb
from rigctl.sim.settings.mouse import MouseSettings

HEADSPACE_PPM = 200
# Measurement noise, on top of the bulb's own variation from sniff to sniff.
AMPLITUDE_NOISE, LATENCY_NOISE_S = 0.004, 0.004
RATE_HZ, TRIAL_FRAMES, BEFORE_S, FRAME_NOISE = 100, 220, 0.6, 0.01  # the noise is in dF/F
SIZES = {"odor-space": (250, 179), "cross-animal": (250, 179, 200, 220, 160, 240, 190)}
SIZES["morphs"] = (250,)


def sniff(bulb, odors, shares, ppm, time_s, rng, noise):
    """Amplitudes and latencies of one sniff. `noise` scales that of each."""
    onsets = bulb.inhale(time_s, np.array([ppm * shares.get(odor, 0) for odor in odors]))
    peaks = np.max([bulb.dff(time_s + lag_s) for lag_s in (0.1, 0.15, 0.2, 0.3)], axis=0)
    n = len(peaks)
    onsets = np.full(n, np.nan) if onsets is None else onsets
    return (
        peaks + noise[0] * AMPLITUDE_NOISE * rng.standard_normal(n),
        onsets + noise[1] * LATENCY_NOISE_S * rng.standard_normal(n),
    )


def mice(panel, seed, sizes=None, noise=(1, 1), **simulation):
    """The animals, their odors, and each glomerulus's true cluster."""
    protocol = rigctl.load_protocol(MOUSE / f"{panel}.toml")
    stimuli = {stimulus.identity: stimulus for stimulus in protocol.whole_panel().stimuli}
    pure = [name for name, stimulus in stimuli.items() if not stimulus.mixed_with]
    at = tuple(f"{100 * dilution:g}%" for dilution in protocol.dilutions)
    odors = [
        Odor(name, s.chemical_class, at, tuple(s.shares) if s.mixed_with else (), s.share or 0.5)
        for name, s in stimuli.items()
    ]
    settings = MouseSettings(**{"receptor_seed": seed, "receptor_clusters": 2} | simulation)
    rng, animals, clusters = np.random.default_rng(seed), [], []
    for number, n in enumerate(sizes or SIZES[panel]):
        bulb = Bulb(100 * seed + number, n, pure, settings)
        found = np.empty((2, n, len(odors), len(at)))
        for k, (odor, level) in enumerate(np.ndindex(found.shape[2:])):
            ppm, shares = (
                HEADSPACE_PPM * protocol.dilutions[level],
                stimuli[odors[odor].name].shares,
            )
            found[:, :, odor, level] = sniff(bulb, pure, shares, ppm, 10.0 * k, rng, noise)
        animals.append(Animal(f"mouse {number + 1}", *found))
        clusters.append(bulb.clusters)
    return animals, odors, np.concatenate(clusters)


def write_traces(folder, panel, seed, sizes=None, repeats=10):
    """Each mouse's fluorescence in every trial of a panel, as a lab would hold it after extraction.

    Gives the options that import each, in `folder`.
    """
    protocol = rigctl.load_protocol(MOUSE / f"{panel}.toml")
    stimuli = protocol.whole_panel().stimuli
    pure = list(dict.fromkeys(s.odor for s in stimuli if not s.mixed_with))
    block = [*stimuli, *[Stimulus(odor="blank")] * (1 + len(stimuli) // 20)]
    settings = MouseSettings(receptor_seed=seed, receptor_clusters=2)
    rng, times_s = np.random.default_rng(seed), np.arange(TRIAL_FRAMES) / RATE_HZ - BEFORE_S
    for number, n in enumerate(sizes or SIZES[panel]):
        bulb, name = Bulb(100 * seed + number, n, pure, settings), f"m{number}"
        trials = [block[k] for _ in range(repeats) for k in rng.permutation(len(block))]
        traces = rng.standard_normal((len(trials), TRIAL_FRAMES, n), np.float32)
        traces *= FRAME_NOISE
        for k, given in enumerate(trials):
            ppm = HEADSPACE_PPM * (given.dilution or 0)
            peaks, onsets_s = sniff(bulb, pure, given.shares, ppm, 10.0 * k, rng, (0, 1))
            who = np.isfinite(onsets_s)
            since_s = np.maximum(times_s[:, None] - onsets_s[who], 0)
            rise = (1 - np.exp(-since_s / 0.03)) ** 2 * np.exp(-since_s / 0.2)
            traces[k][:, who] += peaks[who] * rise / rise.max(axis=0)
        traces += 1
        np.save(folder / f"{name}.npy", traces.reshape(-1, n))
        table = pandas.DataFrame(s.model_dump(exclude={"condition"}) for s in trials)
        table["on_s"] = BEFORE_S + np.arange(len(trials)) * TRIAL_FRAMES / RATE_HZ
        table.dropna(axis=1, how="all").to_csv(folder / f"{name}.csv", index=False)
        yield (
            f"--out {panel}/{name}.zarr --set subject.id={name} --traces {name}.npy "
            f"--rate traces={RATE_HZ} --valve {name}.csv:on_s --conditions {name}.csv"
        )


def record(folder, seed, n_mice=3, n_odors=28, repeats=2, side_px=128, glomeruli=100):
    """Whole sessions on the emulated rig, a loading at a time, as a user would run them."""
    rigctl.init("mouse", folder)
    rows = (folder / "odor-space.csv").read_text().splitlines()[2 : 2 + n_odors]
    odors = [row.split(",")[0] for row in rows]
    pairs = [f"{odors[k]},,,{odors[k + 7]}" for k in range(7)]
    header = ["odor,class,headspace_ppm,mixed_with", "mineral oil,blank,,"]
    (folder / "odor-space.csv").write_text("\n".join([*header, *(f"{r}," for r in rows), *pairs]))
    files = folder / "odor-space.toml", folder / "rig-two-lines.toml"
    changes = {"repeats": repeats, "blanks_per_block": 2, "after_s": 0, "interval_s": 2}
    changes["rig.camera.shape_px"] = [side_px, side_px]
    simulation = {"receptor_seed": seed, "receptor_clusters": 2}
    sessions = []
    for loading in range(1, len(plan_loadings(*files)) + 1):
        load_vials(*files, loading)
        for mouse in range(1, n_mice + 1):
            own = {"mouse": 100 * seed + mouse, "glomeruli": glomeruli, "day": loading - 1}
            settings = {"loading": loading, "subject.id": f"mouse {mouse}"}
            settings["rig.simulation"] = simulation | own
            out = folder / f"mouse-{mouse}-{loading}.zarr"
            options = {"sim": True, "seed": 1000 * seed + 10 * mouse + loading, "speed": "max"}
            sessions.append(rigctl.run(*files, out, overrides=changes | settings, **options))
    return sessions
