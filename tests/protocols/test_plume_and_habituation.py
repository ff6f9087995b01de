from collections import Counter
from itertools import groupby

import numpy as np
import pytest

import rigctl
from rigctl.analysis.navigation_code import equalised_code
from rigctl.errors import InputError
from rigctl.model.events import TrialRecord
from rigctl.model.results import Observation, Results
from rigctl.model.settings.codes import HashSettings
from rigctl.online.imaging.novelty import Novelty
from rigctl.protocols import Habituation, Plume, Staircase
from rigctl.protocols.starters import FLY, MOUSE
from rigctl.sim.animals import habituation
from support.information import information


def trials(protocol, seed=0):
    return list(protocol.trials(np.random.default_rng(seed)))


def by_location(protocol, seed=0):
    plan = sorted(trials(protocol, seed), key=lambda trial: trial.condition)
    groups = groupby(plan, lambda trial: trial.condition)
    return {name: np.concatenate([t.phases[1].ppm for t in some]) for name, some in groups}


def test_a_plumes_stretches_join_up_and_weaken_downwind():
    ppm = by_location(Plume(repeats=4))
    assert ppm["(6, 0) cm"].mean() > ppm["(12, 0) cm"].mean() > ppm["(24, 0) cm"].mean()
    assert (min(map(min, ppm.values())), max(map(max, ppm.values()))) == (5, 150)
    whole = by_location(Plume(repeats=1, duration_s=40))
    assert whole["(12, 2) cm"] == pytest.approx(ppm["(12, 2) cm"], abs=0.01)


def test_a_plume_seed_gives_every_run_the_same_plume():
    fixed, free = (Plume(repeats=1, duration_s=2, plume_seed=seed) for seed in (4, None))
    for protocol, same in ((fixed, True), (free, False)):
        first, second = (by_location(protocol, seed)["(6, 0) cm"] for seed in (1, 2))
        assert np.array_equal(first, second) == same


def test_a_measured_plume_is_read_beside_its_protocol_at_its_own_times(tmp_path):
    (tmp_path / "p.csv").write_text("Time (ms),a,b\n500,0,2\n1000,4,2\n2500,4,0\n")
    (tmp_path / "p.toml").write_text('protocol = "plume"\nfile = "p.csv"\nduration_s = 2')
    ppm = by_location(rigctl.load_protocol(tmp_path / "p.toml", {"repeats": 1}))
    assert ppm["a"][[0, 250, 1000]] == pytest.approx([5, 75, 150])
    assert ppm["b"][1250] == pytest.approx(37.5)
    with pytest.raises(InputError, match="lasts 3 s"):
        rigctl.check(tmp_path / "p.toml", FLY / "rig.toml")


def test_a_staircases_levels_tell_the_plumes_locations_apart_better_than_equal_shares():
    steps = trials(Staircase(levels_from={"n_levels": 2, "plume_seed": 1}))[0].phases[1:-1]
    low, high, again = (step.ppm for step in steps)
    assert 5 <= low == again < high < 150
    ppm = [row[::20] for row in by_location(Plume(plume_seed=2, duration_s=60, repeats=2)).values()]
    assert (
        information(ppm, [low + 0.001, high])[0] > equalised_code(ppm, n_words=3).information_bits
    )


def test_habituation_probes_then_exposes_then_mixes_then_recovers():
    plan = trials(Habituation(background="a", target="b", exposures=3, repeats=2))
    stages = [stage for stage, _ in groupby(t.params["stage"] for t in plan if not t.blank)]
    assert stages == ["before", "exposure", "after", "exposure", "after", "recovery"]
    assert Counter(trial.condition for trial in plan)["mixture, before"] == 2
    last = {trial.condition: trial for trial in plan}
    assert sum(p.duration_s for p in last["background, exposure"].phases if p.final_valve) == 5
    pulse = next(phase for phase in last["mixture, after"].phases if phase.name == "pulse")
    assert (pulse.dilution, pulse.mixed_with[0].dilution) == pytest.approx((0.04, 0.01))


def test_the_starter_files_fit_their_rigs():
    assert rigctl.check(FLY / "plume.toml", FLY / "rig.toml", max_trials=8).clipped == 0
    assert rigctl.check(MOUSE / "habituation.toml", MOUSE / "rig-two-lines.toml").n_trials == 46


def test_the_simulated_mouse_habituates_only_where_it_is_driven_and_recovers():
    mouse, size, driven = habituation.Habituation(0, 40, 0.05, 100), np.ones(40), np.arange(20)
    for time_s in np.arange(0, 60, 0.25):
        mouse.sniff(time_s, driven, size[driven])
    left = mouse.sniff(60, np.arange(40), size)
    assert left[:20].max() < 0.15
    assert (left[20:] == 1).all()
    assert mouse.sniff(1000, driven, size[driven]).min() > 0.99


def observations(patterns, conditions):
    return [
        Observation(
            TrialRecord(
                segment=0, time_s=0, index=k, planned=k, condition=name, start_s=0, stop_s=1,
                blank=name == "blank",
            ),
            np.where(pattern > 1, 0.1, np.nan),
            pattern,
        )
        for k, (pattern, name) in enumerate(zip(patterns, conditions, strict=True))
    ]  # fmt: skip


def test_live_novelty_holds_a_large_panel_however_often_it_is_asked():
    rng = np.random.default_rng(0)
    patterns = np.tile(rng.exponential(size=(65, 120)), (2, 1)) + rng.normal(0, 0.2, (130, 120))
    names = [*map(str, range(65))] * 2
    seen = observations([*patterns, patterns[0], np.zeros(120)], [*names, "blank", "silent"])
    live, at_once, results, whole = (
        Novelty(HashSettings()),
        Novelty(HashSettings()),
        Results(),
        Results(),
    )
    for n in range(0, 133, 3):
        live.report(seen[:n], results)
    at_once.report(seen, whole)
    assert results.summary == whole.summary
    scores = [trial["novelty"] for trial in results.summary["novelty"]["trials"]]
    assert min(scores[:65]) > 0.55 > max(scores[65:130])
    assert scores[130:] == [None, None]
