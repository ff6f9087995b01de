import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import rigctl
from rigctl.core import registry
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
    model = registry.load("protocol", keys.pop("protocol"))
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


def counted(folder):
    coverage = rigctl.open_study(folder).coverage
    return coverage.groupby("animal")["completed"].sum().to_dict()


def test_a_backup_inside_a_study_counts_once_and_a_later_correction_stands(imported, tmp_path):
    first = imported("a.zarr", subject={"id": "f1"})
    shutil.copytree(first.path, tmp_path / "study/backup/copy.zarr")
    assert counted(tmp_path / "study") == {"f1": 3}
    rigctl.exclude(first, 0, "moved")
    assert counted(tmp_path / "study") == {"f1": 2}


def test_a_replay_does_not_hide_another_animal_that_has_its_sources_name(imported, tmp_path):
    elsewhere = imported("../elsewhere/s.zarr", subject={"id": "f1"})
    imported("s.zarr", subject={"id": "f2"})
    rigctl.replay(elsewhere, tmp_path / "study/again.zarr")
    assert counted(tmp_path / "study") == {"f1": 3, "f2": 3}


def test_a_resumed_session_counts_in_place_of_its_older_replay(bench, tmp_path):
    fly = bench("fly", {"subject.id": "f1"})
    options = {"sim": True, "speed": "max", "overrides": fly.overrides}
    first = rigctl.run(fly.protocol, fly.rig, fly.out, max_trials=1, **options)
    backup = shutil.copytree(first.path, fly.folder / "backup.zarr")
    rigctl.run(fly.protocol, fly.rig, fly.out, resume=True, **options)
    rigctl.replay(backup, fly.folder / "replay.zarr")
    assert counted(fly.folder) == {"f1": 3}
    assert rigctl.open_study(fly.folder).problems == []

    rigctl.run(fly.protocol, fly.rig, backup, resume=True, max_trials=2, **options)
    (problem,) = rigctl.open_study(fly.folder).problems
    assert "resumed separately" in problem


def test_sessions_without_an_id_are_told_apart_by_their_data(imported, tmp_path):
    study = tmp_path / "study"
    shutil.unpack_archive(Path(__file__).parents[1] / "data" / "format-1.zip", study)
    old = rigctl.open_session(study / "format-1.zarr")
    assert "id" not in old.about
    shutil.copytree(old.path, study / "backup.zarr")
    rigctl.replay(old, study / "replay.zarr")
    other = imported("other.zarr")
    nodes.write_group(other.path, other.about | {"id": None})
    assert rigctl.open_study(study).sessions["session"].tolist() == ["other.zarr", "replay.zarr"]


@pytest.mark.parametrize("undo_in_replay", [False, True])
def test_a_replay_takes_over_an_exclusion_as_an_edit(imported, tmp_path, undo_in_replay):
    excluded = rigctl.exclude(imported("a.zarr"), 1, "moved")
    again = rigctl.replay(excluded, tmp_path / "b.zarr")
    if undo_in_replay:
        trial = rigctl.exclude(again, 1, None).trials[1]
        assert (trial.status, trial.problems) == ("completed", ())
    else:
        assert (again.trials[1].status, again.trials[1].problems) == ("excluded", ("moved",))
