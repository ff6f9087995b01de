from collections import Counter

import numpy as np
import pytest
from scipy import signal

import rigctl
from rigctl.protocols import OdorPanel, Staircase, Triangles, WhiteNoise
from rigctl.protocols.starters import FLY, MOUSE


def trials(protocol, seed=0):
    return list(protocol.trials(np.random.default_rng(seed)))


def test_noise_has_its_mean_contrast_and_a_flat_spectrum_to_30_hz():
    noises = np.array([t.phases[2].ppm for t in trials(WhiteNoise(frozen_trials=0))])
    frequencies, power = signal.welch(noises.ravel(), 1000, nperseg=500)
    band = power[(frequencies >= 4) & (frequencies <= 26)]
    assert (noises.mean(), noises.std() / 66) == pytest.approx((66, 0.38), rel=0.01)
    assert band.max() < 1.5 * band.min() > 100 * power[frequencies > 40].max()


def test_fresh_noise_never_repeats_and_frozen_noise_always_does():
    plan = trials(WhiteNoise())
    kinds = Counter((t.condition, t.phases[2].use, t.phases[2].ppm.tobytes()) for t in plan)
    assert Counter((c, use, n) for (c, use, _), n in kinds.items()) == {
        ("fresh", "fit", 1): 15,
        ("frozen", "test", 60): 1,
    }
    assert [t.condition for t in plan[:10]].count("fresh") == 2


def test_published_commands_are_independent_between_lines_and_milliseconds():
    factors = trials(WhiteNoise(commands="published"))[0].phases[2].modulation
    odor, carrier = factors["odor"], factors["carrier"]
    assert np.corrcoef([odor[1:], odor[:-1], carrier[1:]]) == pytest.approx(np.eye(3), abs=0.04)


def test_the_nine_triangles_peak_ever_later():
    block = sorted(trials(Triangles())[:9], key=lambda trial: trial.condition)
    shapes = np.array([trial.phases[1].ppm for trial in block])
    assert shapes.argmax(axis=1) == pytest.approx(np.arange(200, 2000, 200), abs=1)
    assert shapes.max(axis=1) == pytest.approx(210, rel=0.002)


def test_the_staircase_goes_up_and_back():
    steps = [(phase.ppm, phase.duration_s) for phase in trials(Staircase())[0].phases[1:-1]]
    assert steps == [(40, 2), (80, 2), (110, 2), (80, 2), (40, 2)]


def test_each_panel_block_holds_everything_once_in_an_order_set_by_the_seed():
    panel = OdorPanel(odors=["a", "b"], dilutions=[0.01, 0.1], repeats=6)
    order = lambda seed: [trial.condition for trial in trials(panel, seed)]  # noqa: E731
    blocks = np.reshape(order(1), (6, 5))
    assert all(sorted(block) == ["a 1%", "a 10%", "b 1%", "b 10%", "blank"] for block in blocks)
    assert len(np.unique(blocks, axis=0)) > 3
    assert order(1) == order(1) != order(2)


@pytest.mark.parametrize(
    ("path", "n_trials", "duration_s"),
    [
        (FLY / "white-noise.toml", 75, 1 + 75 * 15),
        (FLY / "triangles.toml", 90, 1 + 90 * 8),
        (FLY / "staircase.toml", 10, 1 + 10 * 16),
        (MOUSE / "odor-panel.toml", 70, 1 + 70 * 13.3),
    ],
)
def test_the_starters_pass_their_check(path, n_trials, duration_s):
    plan = rigctl.check(path, path.with_name("rig.toml"), overrides={"delivery.tuning": False})
    assert (plan.n_trials, plan.duration_s) == (n_trials, pytest.approx(duration_s))
