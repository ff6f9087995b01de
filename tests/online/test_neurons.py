import json
import re
import shutil
from collections import Counter
from itertools import takewhile

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import rigctl
from rigctl.analysis import lnp
from rigctl.analysis.rates import bin_spikes
from rigctl.errors import InputError
from rigctl.model.events import TrialRecord, encode
from rigctl.model.settings.neurons import LnpSettings
from rigctl.online.ephys.lnp_model import Fit
from rigctl.online.ephys.spontaneous import Spontaneous
from rigctl.online.pipeline import Pipeline, analyse_stored
from rigctl.online.segment_reader import SegmentReader, Times
from rigctl.protocols import WholeExperiment
from rigctl.protocols.starters import FLY
from rigctl.report import truth
from rigctl.storage.array import ReadAhead
from support import sensilla
from support.model_cells import Cell


def test_the_live_sorting_finds_b_but_gives_it_no_model_and_raises_no_alarm(fly_session):
    true = truth.stored(fly_session, 0, "spikes_0_B").read() + 0.0008
    assert sensilla.f1(fly_session.spike_times("electrode_B"), true) >= 0.9
    assert list(fly_session.results["lnp"]) == ["electrode"]
    assert "alarms" not in fly_session.results


def test_the_live_psth_is_the_mean_of_the_trials_spikes(fly_session):
    responses, get = fly_session.results["responses"], fly_session.derived.array
    frozen = [trial for trial in fly_session.trials if trial.condition == "frozen"]
    spikes = np.concatenate(
        [fly_session.spike_times("electrode", t.index) + t.start_s - t.odor_on_s for t in frozen]
    )
    row = get(responses["units"]["electrode"] + "_psth")[responses["conditions"].index("frozen")]
    counted = [
        np.sum(np.abs(spikes - at) < 0.05) * 10 / len(frozen) for at in get("responses_times_s")
    ]
    assert np.abs(row - counted)[4:-4].mean() < 1


def test_labels_can_be_corrected_and_the_results_follow(tmp_path, cli):
    voltage, _ = sensilla.simulated(0, 4)
    np.save(tmp_path / "v.npy", voltage)
    before = rigctl.import_files(tmp_path / "s.zarr", voltage=tmp_path / "v.npy", rate_hz=20000)
    a, b = (before.spike_times(unit) for unit in ("voltage", "voltage_B"))
    cli("relabel", "s.zarr", "--from", "voltage_B", "--to", "voltage", "--between", 0, 1.5)
    rigctl.relabel(before, "voltage", None, a[:2] + 0.0004)
    after = rigctl.relabel(before, None, "voltage_B", [2.4999, 3.9999])
    assert after.spike_times("voltage") == pytest.approx(np.sort([*a[2:], *b[b <= 1.5]]))
    assert after.spike_times("voltage_B") == pytest.approx(np.sort([2.4999, *b[b > 1.5], 3.9999]))
    assert after.results["spikes"]["voltage"]["count"] == len(a) - 2 + np.sum(b <= 1.5)
    for unit, to, times_s, message in [
        ("voltage_b", None, [1], 'Did you mean "voltage_B"'),
        ("voltage", None, a[:1], "no spike within 1 ms"),
        (None, "voltage", [9], "must lie from 0 to 4"),
    ]:
        with pytest.raises(InputError, match=message):
            rigctl.relabel(after, unit, to, times_s)
    assert len(rigctl.open_session(after).edits) == 3


def test_edits_that_reuse_the_spikes_give_what_sorting_again_does(fly_session, tmp_path):
    path = shutil.copytree(fly_session.path, tmp_path / "s.zarr")
    rigctl.relabel(path, "electrode_B", "electrode", between_s=(0, fly_session.duration_s / 2))
    rigctl.exclude(path, 1, "moved")
    edited = rigctl.relabel(path, "electrode", None, between_s=(1, 3))
    anew = analyse_stored(edited, tmp_path / "derived")
    assert edited.results == anew.results != fly_session.results
    for unit in anew.units:
        assert np.array_equal(edited.spike_times(unit), anew.spike_times(unit))


def test_data_beyond_the_likelihoods_two_minutes_still_improves_the_kernel():
    cell, fit = Cell(500), Fit(LnpSettings(bin_s=0.001, kernel_s=0.2), 1000, True, False)
    x = cell.stimulus(400)
    y = 1000 * bin_spikes(cell.spikes(x), rate_hz=1000, n_bins=len(x))
    for at in range(0, len(x) - 1199, 1000):
        fit = fit.extended((x[at : at + 1199], y[at : at + 1199]), opens=not at)
    ((joined, _),) = fit.stretches()
    assert np.array_equal(joined, x[: len(joined)])
    spikes = np.repeat(np.arange(len(y)), (y / 1000).astype(int)) / 1000
    whole = lnp.fit(x, spikes, rate_hz=1000, n_lags=200)
    latest = lnp.fit(x[-120_000:], spikes - 280, rate_hz=1000, n_lags=200)
    off = [np.std(m.outputs(x[:30000]) - whole.outputs(x[:30000])) for m in (fit.model, latest)]
    assert off[0] < off[1]


@pytest.mark.parametrize(("later_hz", "alarmed"), [(6, False), (11, False), (30, True)])
def test_a_jump_in_the_spontaneous_rate_raises_an_alarm(later_hz, alarmed):
    rate, times, watch = np.repeat([6, later_hz], 500_000), Times(), Spontaneous("a", 2)
    times.extend(np.flatnonzero(np.random.default_rng(0).random(len(rate)) < rate / 1000) / 1000)
    for k, at in enumerate(range(0, 1000, 10)):
        about = {"segment": 0, "time_s": at, "index": k, "planned": k, "condition": ""}
        watch.add(TrialRecord(**about, start_s=at, stop_s=at + 10, odor_on_s=at + 6), at, times)
    assert ("trial 51" in (watch.alarm or "")) == alarmed == bool(watch.alarm)


def test_every_part_of_the_whole_experiment_has_a_share_of_its_first_third():
    conditions = [t.condition for t in WholeExperiment().trials(np.random.default_rng(0))]
    kinds = [re.sub(r"triangle \d", "", condition) for condition in conditions]
    early = Counter(kinds[: len(kinds) // 3])
    assert len(set(conditions)) == 14 + 27 + 1
    assert all(abs(early[kind] - n / 3) < 2 for kind, n in Counter(kinds).items())


@pytest.mark.parametrize(
    ("rmse", "repeats", "ends"),
    [
        ([14, 10.1, 10.2, 10.1, 10], 6, True),
        ([14, 10.1, 10.2, 10.1, 10], 5, False),
        ([14, 12, 10.2, 10.1, 10], 6, False),
        ([10, 10, 10], 6, False),
    ],
)
def test_a_noise_ends_when_its_error_has_settled(rmse, repeats, ends):
    model = {"heldout_repeats": repeats, "heldout_sd": 20, "noise_floor": 9, "fit_s": 40}
    model |= {"convergence": {"rmse": rmse}}
    results = {"lnp": {"e": model | {"noise": "", "conditions": {"low": model}}}}
    asked = ("low fresh", "low frozen", "fresh", "other fresh", "staircase")
    ended = [c for c in asked if WholeExperiment().enough(c, results)]
    assert ended == (["low fresh", "low frozen"] if ends else [])


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_short_whole_experiment_stops_by_its_rule_and_gives_every_figure(tmp_path):
    changes = {"fresh_trials": 4, "frozen_trials": 4, "interval_s": 1, "staircase_repeats": 1}
    changes |= {"series_ppm": [25, 66], "series_contrasts": [0.38, 0.2], "series_trials": 6}
    changes |= {"triangle_peaks_ppm": [150], "triangle_repeats": 2, "converge_tolerance": 0.5}
    changes |= {"converge_trials": 2, "converge_repeats": 3}
    files = FLY / "whole-experiment.toml", FLY / "rig.toml", tmp_path / "s.zarr"
    session = rigctl.run(*files, sim=True, seed=3, speed="max", overrides=changes)
    ended = {decision.condition: decision.trial for decision in session.decisions}
    assert "25 ppm, contrast 0.38 fresh" in ended
    assert all(trial.index <= ended.get(trial.condition, 999) for trial in session.trials)
    report = rigctl.analyze(session, tmp_path / "r").parent
    (cell,) = json.loads((report / "results.json").read_text())["identification"]
    assert cell["not_drawn"] == []
    assert sorted(path.name[3] for path in report.glob("figures/fig[2-9]-*")) == list("23456789")
    low, high = cell["nonlinearities"]["by_mean"]
    assert low["slope"] > 1.3 * high["slope"]
    assert cell["manifold"]["triangles"]["explained"] > 0.8


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_separate_sessions_of_a_cell_pool_and_a_damaged_cell_raises_an_alarm(
    fly_session, tmp_path, cli
):
    changes = "--set", "repeats=1", "--set", "interval_s=3", "--fault", "damaged-cell@45"
    files = FLY / "triangles.toml", "--rig", FLY / "rig.toml", "--out", "t.zarr"
    cli("run", *files, "--sim", "--speed", "max", "--seed", 1, *changes)
    assert "may be damaged" in cli("info", "t.zarr")
    cli("run", *files[:-1], "u.zarr", "--sim", "--speed", "max", "--seed", 2, *changes)

    def lacking(*sessions):
        report = rigctl.analyze(
            sessions, tmp_path / f"r{len(sessions)}{sessions[0] is fly_session}"
        )
        found = json.loads(report.with_name("results.json").read_text())["identification"]
        return [cell["not_drawn"] for cell in found]

    assert lacking(fly_session, tmp_path / "t.zarr") == [["2", "7a, 7b", "7c, 7d"]]
    assert len(lacking(tmp_path / "t.zarr", tmp_path / "u.zarr")) == 2


class Growing(ReadAhead):
    length = 0

    def __len__(self):
        return self.length


@pytest.mark.slow
@threadpool_limits.wrap(1)  # as in the live analysis: a threaded sum rounds differently
def test_the_model_covers_a_trial_as_it_ends_however_short_the_interval(tmp_path):
    changes = {"fresh_trials": 4, "frozen_trials": 0, "noise_s": 2, "interval_s": 0.1}
    files = FLY / "white-noise.toml", FLY / "rig.toml", tmp_path / "s.zarr"
    session = rigctl.run(*files, sim=True, seed=0, speed="max", overrides=changes)
    segment, pipeline = session.segments[0], Pipeline(session, tmp_path / "derived")
    streams = {name: Growing(array) for name, array in segment.arrays.items()}
    pipeline.begin(reader := SegmentReader(segment, streams))
    taken, shown = [], []
    for now_s in [*(trial.stop_s for trial in session.trials), segment.duration_s + 9]:
        for stream_reader in (
            stream_reader for stream_reader in streams.values() if stream_reader.stream.rate_hz
        ):
            stream_reader.length = min(
                stream_reader.stream.index_at(now_s), len(stream_reader.array)
            )
        past = takewhile(lambda e, t=now_s: getattr(e, "stop_s", e.time_s) <= t, segment.log.events)
        streams["events"].length = sum(len(encode(event)) for event in past)
        reader.refresh(ended=now_s > segment.duration_s + 1)
        while pipeline.advance():
            pass
        taken.append(pipeline.trials_taken)
        shown.append(pipeline.results(final=False).summary["lnp"]["electrode"])
    assert [model["fit_s"] for model in shown] == pytest.approx(1.701 * np.array([1, 2, 3, 4, 4]))
    assert taken != [1, 2, 3, 4, 4]  # some were provisional, and no decision may rest on those
    assert shown[-2]["n_spikes"] == pytest.approx(shown[-1]["n_spikes"], abs=2)
    assert shown[-1] == session.results["lnp"]["electrode"]
