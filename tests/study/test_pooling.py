import json
import os
import shutil

import numpy as np
import pytest

import rigctl
from rigctl.core.channels import Worker
from rigctl.errors import InputError, StorageError
from rigctl.model.results import Results
from rigctl.report import build
from rigctl.report.chapters import Chapter, recording
from rigctl.report.items import Finding
from rigctl.study import runners
from support.clusters import local_and_distributed
from support.harness import until


def report(sessions, out, **options):
    rigctl.analyze(sessions, out, **options)
    return json.loads((out / "results.json").read_text(encoding="utf-8"))


@pytest.fixture
def seen(monkeypatch):
    """Stands in for the chapters with one that lists the sessions that it was run on."""
    names = []

    def items(session):
        names.append(session.path.name)
        yield Finding("before", 1)
        if session.subject.id == "odd":
            raise ValueError("an odd one")

    def pooled(digests, settings):
        yield Finding("total", {d.session: d.results.arrays["n"].sum() for d in digests})

    def digest(session):
        return Results({}, {"n": np.ones(session.trials_completed)})

    listed = [
        Chapter("recording", 0, "Recording", recording.items),
        Chapter("mine", 1, "Mine", items, digest, pooled),
    ]
    monkeypatch.setattr(build, "chapters", lambda: listed)
    monkeypatch.setattr(runners, "spare_cores", lambda: 0)  # they would have the real chapters
    return names


def test_finished_work_is_reused_until_data_edits_or_settings_change(imported, seen, tmp_path):
    a, _ = imported("a.zarr"), imported("b.zarr")
    first = report(tmp_path / "study", tmp_path / "1")
    assert report(tmp_path / "study", tmp_path / "2") == first
    assert seen == ["a.zarr", "b.zarr"]
    rigctl.exclude(a, 1, "moved")
    assert report(tmp_path / "study", tmp_path / "3")["total"] == {"a.zarr": 2, "b.zarr": 3}
    assert seen[2:] == ["a.zarr"]
    report(a, tmp_path / "4", overrides={"lnp.kernel_s": 0.1})
    for kept in (tmp_path / "cache").rglob("*.zip"):
        kept.write_bytes(kept.read_bytes().replace(b"trial", b"trail"))
    report(a, tmp_path / "5")
    assert seen[3:] == ["a.zarr", "a.zarr"]


def test_damaged_sessions_and_failing_chapters_are_named(imported, seen, tmp_path, caplog):
    imported("m1/s.zarr"), imported("m2/s.zarr", subject={"id": "odd"})
    next(imported("m3/s.zarr").path.glob("segments/0/events/c*")).write_bytes(b"x")
    (imported("m4/s.zarr").path / "zarr.json").unlink()
    found = report(tmp_path / "study", tmp_path / "r")
    assert found["total"] == {"m1/s.zarr": 3, "m2/s.zarr": 3}
    assert [session["before"] for session in found["sessions"]] == [1, 1]
    assert [one["name"] for one in found["left_out"]] == ["m3/s.zarr", "m4/s.zarr"]
    page = (tmp_path / "r/report.html").read_text(encoding="utf-8")
    for text in ("m3/s.zarr is left out", "m2/s.zarr: Mine is incomplete. ValueError: an odd one"):
        assert text in page
        assert text in caplog.text
    with pytest.raises(InputError, match="damaged"):
        rigctl.analyze(tmp_path / "study/m3", tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_a_lone_damaged_session_fails_but_keeps_its_report(imported, seen, tmp_path):
    path = imported("a.zarr").path
    next(path.glob("segments/0/spikes_0/c*")).write_bytes(b"x")
    with pytest.raises(StorageError, match=r"(?s)spikes_0.*is damaged.*report\.html"):
        rigctl.analyze(path, tmp_path / "r")
    assert "is damaged" in (tmp_path / "r/report.html").read_text(encoding="utf-8")
    found = report([path, imported("b.zarr")], tmp_path / "both")
    assert {text.split(":")[0] for text in found["problems"]} == {"a.zarr"}


def test_damage_that_keeps_size_and_time_is_found_behind_a_cached_report(imported, seen, tmp_path):
    path = imported("a.zarr").path
    report(path, tmp_path / "first")
    chunk = next(path.glob("segments/0/spikes_0/c*"))
    before, data = chunk.stat(), bytearray(chunk.read_bytes())
    data[len(data) // 2] ^= 1
    chunk.write_bytes(data)
    os.utime(chunk, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(StorageError, match="is damaged"):
        rigctl.analyze(path, tmp_path / "second")


def test_a_named_copy_gets_a_section_but_is_not_pooled(imported, seen, tmp_path):
    path = imported("a.zarr").path
    backup = shutil.copytree(path, tmp_path / "backup.zarr")
    found = report([path, backup], tmp_path / "r")
    assert (len(found["sessions"]), found["total"]) == (2, {"a.zarr": 3})
    assert "backup.zarr is not pooled" in found["problems"][0]


def test_a_progress_callback_cancels_the_report(imported, seen, tmp_path):
    def cancel(what, share):
        if "Mine" in what:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        rigctl.analyze([imported("a.zarr"), imported("b.zarr")], tmp_path / "r", on_progress=cancel)
    assert (seen, (tmp_path / "r").exists()) == ([], False)


@pytest.mark.slow
@pytest.mark.parametrize("dies", [False, True])
def test_a_helper_gives_the_same_report_and_its_death_loses_nothing(
    imported, tmp_path, monkeypatch, dies
):
    sessions, given, ask = [imported(f"{k}.zarr") for k in range(3)], [], Worker.request

    def noted(helper, task):
        if task:
            given.append(task)
        if task and dies:
            helper.kill()
        return ask(helper, task)

    here = set()

    def wait_for_it(what, share):
        if ".zarr: " in what:
            until(lambda: given)
        here.add(what.split(":")[0])

    monkeypatch.setattr(runners, "spare_cores", lambda: 0)
    alone = report(sessions, tmp_path / "alone")
    monkeypatch.setenv("RIGCTL_CACHE", str(tmp_path / "other"))
    monkeypatch.setattr(runners, "spare_cores", lambda: 1)
    monkeypatch.setattr(Worker, "request", noted)
    assert report(sessions, tmp_path / "helped", on_progress=wait_for_it) == alone
    assert (given[0].session.name in here) == dies
    pages = ((tmp_path / name / "report.html").read_bytes() for name in ("alone", "helped"))
    assert len(set(pages)) == 1


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_a_cluster_gives_the_local_report_though_a_worker_is_killed(tmp_path):
    found = local_and_distributed(tmp_path, n_sessions=4, kill=True)
    assert (found["workers killed at work"], found["files that differ"]) == (1, [])
    assert found["files"] > 8
