import itertools
from dataclasses import replace

import numpy as np
import pytest

import rigctl
from rigctl.analysis.imaging.recognition import Label, OdorTemplates, pattern
from rigctl.config.files import change_analysis
from rigctl.errors import InputError
from rigctl.online.imaging.decoding import Decoder, earlier_observations
from rigctl.online.imaging.fields import field_of
from rigctl.protocols.starters import MOUSE
from support.swapped_vials import session_of

SWAP = {0: 1, 1: 0}


def test_right_vials_are_named_and_raise_no_alarm():
    accuracy, alarms = session_of(1, lambda odor, block: odor, blocks=5, n_odors=8)
    assert (accuracy > 0.95, alarms) == (True, {})


def test_a_swap_is_named_after_two_trials_and_a_twin_after_three():
    swapped = session_of(1, lambda o, block: SWAP.get(o, o) if block > 2 else o, 0, 5, 8)
    assert swapped[1] == {frozenset(SWAP): 4}
    assert session_of(1, lambda o, block: o if o != 1 else 0, 0, 4, 8)[1] == {frozenset(SWAP): 2}


def test_odors_that_are_alike_at_only_one_strength_are_no_twins():
    rng, memory = np.random.default_rng(0), OdorTemplates()
    strong, *weak = rng.normal(size=(3, 100))
    for _, odor, strength in itertools.product(range(4), (0, 1), ("low", "high")):
        label = Label(str(odor), strength, frozenset([str(odor)]))
        values = strong + 0.4 * weak[odor] * (strength == "low")
        memory.learn(label, pattern(values + 0.1 * rng.normal(size=100)))
        assert memory.twin(label, 0.99) is None


def decode(session, observations, pieces=1, **settings):
    changes = {f"decoding.{key}": value for key, value in settings.items()}
    decoder = Decoder(session.with_settings(change_analysis(session.settings, changes), None))
    for stop in np.linspace(0, len(observations), pieces + 1).astype(int):
        decoder.report(observations[:stop], results := field_of(session))
    return results.summary


@pytest.mark.parametrize("kind", ["amplitude", "order", "primacy"])
def test_a_session_is_decoded_alike_in_any_pieces(mouse_session, kind):
    observations = earlier_observations(mouse_session.path)[1]
    summary = decode(mouse_session, observations, pattern=kind)
    assert summary == decode(mouse_session, observations, 7, pattern=kind)
    odors = [t for t in summary["decoding"]["trials"][3:] if t["odor"] != "blank"]
    assert all(trial["decoded"] == trial["odor"] for trial in odors)
    assert "alarms" not in summary
    if kind == "amplitude":
        assert summary["decoding"] == mouse_session.results["decoding"]


def test_vials_swapped_since_an_earlier_session_need_its_history(mouse_session):
    other = {"hexanal": {"odor": "benzaldehyde"}, "benzaldehyde": {"odor": "hexanal"}, "blank": {}}
    swapped = [
        replace(o, trial=o.trial.model_copy(update={"params": other[o.trial.condition]}))
        for o in earlier_observations(mouse_session.path)[1]
    ]
    assert "alarms" not in decode(mouse_session, swapped)
    (alarm,) = decode(mouse_session, swapped, history=[mouse_session.path])["alarms"]
    assert all(word in alarm for word in ("hexanal", "benzaldehyde", "Check its vial"))


def test_a_history_that_is_gone_is_refused_before_a_run_and_noted_after_it(mouse_session, tmp_path):
    gone = {"analysis.decoding.history": [str(tmp_path / "gone.zarr")]}
    with pytest.raises(InputError, match=r"decoding\.history: .*no such session"):
        rigctl.check(MOUSE / "odor-panel.toml", MOUSE / "rig.toml", overrides=gone)
    observations = earlier_observations(mouse_session.path)[1]
    summary = decode(mouse_session, observations, history=[tmp_path / "gone.zarr"])
    assert "not compared with gone.zarr" in summary["notices"][0]
    assert summary["decoding"] == mouse_session.results["decoding"]
