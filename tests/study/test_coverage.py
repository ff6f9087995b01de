import json
import shutil
from collections import Counter

import numpy as np

import rigctl
from rigctl.storage import nodes


def copy(session, path, **changes):
    shutil.copytree(session.path, path, ignore=shutil.ignore_patterns("truth"))
    nodes.write_group(path, session.about | changes)
    return path


def test_the_written_protocol_holds_the_missing_trials_and_blanks_for_them(mouse_session, tmp_path):
    planned = Counter(trial.condition for trial in mouse_session.trials)
    blank = next(trial.condition for trial in mouse_session.trials if trial.blank)
    more = mouse_session.about["protocol"] | {"odors": ["hexanal", "benzaldehyde", "2-heptanone"]}
    copy(mouse_session, tmp_path / "a.zarr", subject={"id": "m1"})
    copy(mouse_session, tmp_path / "b.zarr", subject={"id": "m2"}, protocol=more)
    study = rigctl.open_study(tmp_path)
    lacking = study.coverage.query("missing > 0")[["animal", "condition", "completed", "missing"]]
    assert lacking.to_numpy().tolist() == [["m2", "2-heptanone", 0, planned["hexanal"]]]
    (path,) = study.write_missing(tmp_path / "next")
    trials = rigctl.load_protocol(path).remaining(np.random.default_rng(5))
    assert Counter(t.condition for t in trials) == {
        "2-heptanone": planned["hexanal"],
        blank: planned[blank],
    }

    everyone = rigctl.open_study(tmp_path, protocols=[rigctl.load_protocol(path, {"repeats": 12})])
    hexanal = everyone.coverage.query("condition == 'hexanal'")
    assert hexanal.missing.tolist() == [12 - planned["hexanal"]] * 2


def test_a_condition_of_the_same_name_but_another_odor_does_not_count(fly_session, tmp_path):
    copy(fly_session, tmp_path / "a.zarr")
    keys = dict(fly_session.about["protocol"])
    model = rigctl.config.registry.load("protocol", keys.pop("protocol"))
    same = rigctl.open_study(tmp_path, protocols=[model(**keys)]).coverage
    other = rigctl.open_study(tmp_path, protocols=[model(**keys | {"odor": "hexane"})]).coverage
    assert (same.missing.sum(), other.missing.sum()) == (0, len(fly_session.trials))


def test_the_command_counts_a_replay_once_and_names_damage(imported, tmp_path, cli):
    first = imported("a.zarr", subject={"id": "f1", "cell": "ab3"})
    imported("b.zarr", subject={"id": "f1", "cell": "ab3"})
    copy(first, tmp_path / "study/a-2.zarr", replay_of="a.zarr")
    (imported("c.zarr").path / "segments/0/zarr.json").write_text("{")
    found = json.loads(cli("study", "study", "--json"))
    assert [(row["animal"], row["cell"], row["completed"]) for row in found["coverage"]] == [
        ("f1", "ab3", 6)
    ]
    assert [text.split()[0] for text in found["problems"]] == ["c.zarr"]
