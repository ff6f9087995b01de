"""Imports other laboratories' recordings, and measures the figures that they are known by."""

import contextlib
import io
import re
import shlex
from pathlib import Path

import numpy as np
import pandas
from scipy.stats import spearmanr

import rigctl
from rigctl.cli import app
from rigctl.io.readers.arrays import read_array
from rigctl.io.readers.data_frames import read_frame


def import_all(folder, scratch):
    manual = (Path(__file__).parents[2] / "docs/import.md").read_text(encoding="utf-8")
    sessions = {}
    for command in re.findall(r"^rigctl (import .*)", manual.split("## Public")[1], re.M):
        verb, flag, name, *rest = shlex.split(command)
        with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
            app([verb, flag, str(scratch / name), *rest], standalone_mode=False)
        sessions[name.removesuffix(".zarr")] = rigctl.open_session(scratch / name)
    return sessions


def half_rises_ms(session):
    """From each opening of the valve to half of that pulse's peak."""
    found = []
    for trial in session.trials:
        pid, rate_hz = session.signal("stimulus", trial.index), session.rate_hz("stimulus")
        on = round((trial.odor_on_s - trial.start_s) * rate_hz)
        rise = pid[on:] - np.nanmean(pid[max(on - round(0.2 * rate_hz), 0) : on])
        found.append(1000 * np.argmax(rise >= np.nanmax(rise) / 2) / rate_hz)
    return found


def figures(folder, sessions):
    """Each as (measured, reference). The bee's spikes are the sorter's, not the author's."""
    found = {}
    for name in ("locust", "locust-us"):
        results = sessions[name].results
        found[f"{name}: spikes"] = results["spikes"]["spikes"]["count"], 929
        found[f"{name}: STA peak (ms)"] = 1000 * results["lnp"]["spikes"]["sta_peak_lag_s"], 6.05
    bulb, bee, ramp = sessions["bulb"], sessions["bee"], sessions["ramp"]
    found["bulb: valve opens (s)"] = np.median([t.odor_on_s for t in bulb.trials]), 2.87
    found["bulb: inhalations"] = len(bulb.inhalation_times()), 612
    latency_s = bulb.results["glomeruli"]["odor"]["median_latency_s"]
    found["bulb: latency, against the laboratory's fitted onsets (ms)"] = 1000 * latency_s, 90
    flicker = sessions["flicker"].results["lnp"]["response"]
    found["flicker: held-out r"] = flicker["heldout_correlation"], 0.98
    for name, reference in {"acetone": 19, "linalool": 69}.items():
        found[f"{name}: half-rise (ms)"] = half_rises_ms(sessions[name])[-1], reference
    shapes = half_rises_ms(sessions["shapes"])
    found["27 odorants: quickest half-rise (ms)"] = min(shapes), 100
    found["27 odorants: slowest half-rise (ms)"] = max(shapes), 310
    spikes_s = np.concatenate([bee.spike_times(unit) for unit in bee.units]) - 2.331
    found["bee: spikes 0.1 to 2.1 s after contact"] = np.sum(np.abs(spikes_s - 1.1) <= 1), 212
    lines = (folder / "moth-pulses/21330000.SMR0.txt").read_text().splitlines()[1:]
    found["moth: spikes"] = len(sessions["moth"].spike_times()), len(lines)
    found["moth: pulses"] = len(sessions["moth"].trials), sum("NA" not in line for line in lines)
    above = (ramp.signal("voltage") > -20).astype(int)
    found["ramp: crossings of -20 mV"] = np.sum(np.diff(above) > 0), 15
    found["movie: mean"] = sessions["movie"].frames[:].mean(), 1095.83
    found["movie: ROIs"] = sessions["movie"].roi_traces().shape[1], 2
    found["plume: duration (s)"] = sessions["plume"].duration_s, 300

    whiffs = read_frame(folder / "plume/whiffs.csv")
    found["whiffs: rho"] = spearmanr(whiffs.distance_m, whiffs.mean_concentration)[0], -0.38
    rates = read_frame(folder / "receptor-table/Hallem_Carlson_2006.csv").set_index("odor")
    found["receptors: Or59b to acetone"] = rates.loc["acetone", "59b"], 130
    ma = read_frame(folder / "glomerular-maps/ma-2012.xls", sheet="GIA0512")
    for level, reference in enumerate((8.6, 30.6, 58.3), 1):
        share = 100 * np.mean(ma.filter(regex=f"{level}'$").to_numpy() > 0)
        found[f"GIA0512: % responding at level {level}"] = share, reference
    burton = read_array(f"{folder / 'glomerular-maps/burton-2022.mat'}:allrespmats(3).respmat")
    found["Burton: glomeruli in the smallest bulb"] = len(burton), 103
    return found


def bulb(folder, scratch):
    files = folder / "sniff-and-glomeruli" / "trial*.csv"
    source = rigctl.import_files(
        scratch / "bulb.zarr", sniff=f"{files}:sniff", valve=f"{files}:valve", traces=files
    )
    changes = {"sniff.sensor": "thermistor", "sniff.polarity": "positive"}
    changes |= {"glomeruli.odor_delay_s": 0.08}
    session = rigctl.replay(source, scratch / "bulb-2.zarr", overrides=changes)
    marks = pandas.read_csv(files.with_name("sniff-marks.csv")).itertuples(index=False)
    near = [np.sum(np.abs(session.inhalation_times(trial - 1) - at) <= 0.05) for trial, at in marks]
    singles = session.derived.array("trial_latency_s")
    return {
        "notices before the sensor was described": len(source.results["notices"]),
        "marks": len(near),
        "onsets": session.results["sniff"]["count"],
        "marks with one onset": np.mean(np.equal(near, 1)),
        "trials": session.results["glomeruli"]["odor"]["n_trials"],
        "median latency of the mean (s)": session.results["glomeruli"]["odor"]["median_latency_s"],
        "median latency of single trials (s)": np.nanmedian(singles),
        "single-trial ROIs with a latency": np.isfinite(singles).mean(),
    }
