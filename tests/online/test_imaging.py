import shutil

import numpy as np
import pytest
from PIL import Image
from threadpoolctl import threadpool_limits

import rigctl
from rigctl.analysis.imaging import rois
from rigctl.api import rois as api
from rigctl.errors import InputError
from rigctl.model.events import encode
from rigctl.online.pipeline import Pipeline, analyse_stored
from rigctl.online.segment_reader import SegmentReader
from rigctl.report import truth
from rigctl.report.imaging import true_onsets
from rigctl.storage.array import ReadAhead
from support.accuracy import image_figures, mouse_figures, simulate
from support.harness import SMALL_CAMERA

SHORT = {"odors": ["hexanal", "benzaldehyde"], "repeats": 3, "after_s": 0, "interval_s": 1}
SMALL = SHORT | SMALL_CAMERA | {"rig.simulation.mouse": 1}


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    """A small session with a hardware gate, and a sensor whose polarity nobody gave."""
    changes = {"rig.final_valve.hardware_gate": True, "rig.simulation.board": "USB-6363"}
    changes |= {"rig.sensors.sniff.polarity": None, "rig.simulation.sniff_polarity": "positive"}
    return simulate(tmp_path_factory.mktemp("gated") / "mouse", "mouse", 2, SMALL | changes)


@pytest.fixture
def copy(gated, tmp_path):
    return rigctl.open_session(shutil.copytree(gated.path, tmp_path / "copy.zarr"))


def changed(session, folder, **glomeruli):
    settings = session.settings.glomeruli.model_copy(update=glomeruli)
    settings = session.settings.model_copy(update={"glomeruli": settings})
    return analyse_stored(session.with_settings(settings, session.given_rois), folder)


@pytest.mark.slow
def test_the_primacy_sets_hold_the_true_first_glomeruli(mouse_session):
    odors = list(mouse_figures(mouse_session))
    assert np.mean([odor["of the true first 10"] for odor in odors]) >= 8
    assert np.mean([odor["silent ROIs called responsive"] for odor in odors]) <= 0.01
    for odor in odors:
        assert odor["trials"] == 10
        assert odor["true responders"] >= 60
        assert odor["20th onset (ms)"] <= 80
        assert odor["early peak / frame noise"] < 7
        assert odor["90% intervals that cover"] > 0.8


def test_rois_are_found_and_motion_is_undone(mouse_session):
    figures = image_figures(mouse_session)
    assert figures["F1 of ROIs from responses"] >= 0.9
    assert figures["responsive glomeruli with a live ROI"] >= 0.97
    assert figures["RMS motion error (px)"] < 0.1 < 0.5 < figures["RMS movement (px)"]


def test_a_response_map_shows_the_early_glomeruli(mouse_session):
    maps, means = mouse_session.derived.array("response_maps"), rois.RoiMeans(mouse_session.rois)
    for condition, image in zip(mouse_session.results["glomeruli"], maps, strict=True):
        onsets = true_onsets.onsets(mouse_session, condition).by_roi()
        assert means(image)[0][onsets < 0.06].min() > means(image)[0][np.isnan(onsets)].max()


@pytest.mark.parametrize("which", ["mouse_session", "gated"])
def test_the_valve_opens_on_exhalation_and_time_zero_is_the_next_inhalation(request, which):
    session = request.getfixturevalue(which)
    airflow, inhalations = (truth.stored(session, 0, n).read() for n in ("airflow", "inhalations"))
    opened = np.array([trial.odor_on_s for trial in session.trials])
    assert (airflow[np.rint(1000 * opened).astype(int)] < 0).all()
    assert [opening.odor_on_s for opening in session.segments[0].log.openings] == list(opened)
    zeros = [trial["inhalation_s"] for trial in session.results["imaging"]["trials"]]
    assert zeros == pytest.approx(inhalations[np.searchsorted(inhalations, opened)], abs=0.01)


def test_a_hardware_gate_is_armed_early_and_its_pulse_is_timed_from_the_opening(gated):
    assert gated.results["sniff"]["polarity"] == "positive"
    for trial in gated.trials:
        armed_s = trial.start_s + np.argmax(gated.signal("final_valve.command", trial.index)) / 1000
        assert armed_s == pytest.approx(dict(trial.phases)["wait"], abs=0.002)
        assert trial.odor_off_s - trial.odor_on_s == pytest.approx(1, abs=0.02)


def test_every_frame_has_the_time_of_its_exposure(mouse_session):
    times, steps = mouse_session.frame_times_s, np.diff(mouse_session.frame_times_s)
    assert len(times) == len(mouse_session.frames) == len(mouse_session.roi_traces())
    assert steps[steps < 0.1] == pytest.approx(0.01)
    assert np.sum(steps > 0.1) + 1 == len(mouse_session.trials) == 30


class Growing(ReadAhead):
    length = 0

    def __len__(self):
        return self.length


@threadpool_limits.wrap(1)  # as in the live analysis: a threaded sum rounds differently
def test_results_come_as_the_window_closes_and_end_as_the_stored_ones(gated, tmp_path):
    segment, pipeline = gated.segments[0], Pipeline(gated, tmp_path / "derived")
    streams = {name: Growing(array) for name, array in segment.arrays.items()}
    pipeline.begin(reader := SegmentReader(segment, streams))

    def results_at(time_s):
        for stream_reader in streams.values():
            if stream_reader.stream.rate_hz:
                stream_reader.length = min(
                    stream_reader.stream.index_at(time_s), len(stream_reader.array)
                )
        streams["frames"].length = streams["exposures"].length = int(
            np.sum(gated.frame_times_s < time_s)
        )
        streams["events"].length = sum(
            len(encode(e)) for e in segment.log.events if e.time_s <= time_s
        )
        reader.refresh(ended=time_s > segment.duration_s)
        while pipeline.advance():
            pass
        return pipeline.results(final=reader.ended).summary

    counts = dict.fromkeys(SHORT["odors"], 0)
    for trial in gated.results["imaging"]["trials"]:
        if not trial["blank"] and trial["inhalation_s"] > 4:  # the polarity takes 4 s to find
            assert results_at(trial["inhalation_s"] + 0.38)["imaging"]["trial_under_way"] is None
            early = results_at(trial["inhalation_s"] + 0.42)
            assert early["imaging"]["trial_under_way"] == trial["trial"]
            found = early["glomeruli"][trial["condition"]]
            assert found["n_trials"] == counts[trial["condition"]] + 1
            assert found["primacy_set"]
        counts[trial["condition"]] = counts.get(trial["condition"], 0) + 1
    assert results_at(segment.duration_s + 1) == gated.results
    pipeline.end()


def test_rois_that_do_not_show_at_rest_are_found_by_the_survey(gated, tmp_path, monkeypatch):
    monkeypatch.setattr(rois, "find_resting", lambda image, **_: np.zeros(image.shape, np.int32))
    session = changed(gated, tmp_path / "derived")
    assert len(session.epochs()) == len(gated.trials)
    assert (true_onsets.glomeruli_of(session, session.rois) >= 0).all()
    assert all(found["primacy_set"] for found in session.results["glomeruli"].values())


def test_traces_are_plain_means_of_a_label_image_without_motion_correction(copy, tmp_path):
    labels = np.zeros((64, 64), np.uint16)
    labels[:8, :8], labels[20:30, 5:9] = 7, 300
    Image.fromarray(labels).save(tmp_path / "rois.tif")
    edited = api.set_rois(copy, tmp_path / "rois.tif")
    assert edited.results["imaging"]["roi_ids"] == [7, 300]
    plain = changed(edited, tmp_path / "derived", correct_motion=False)
    assert plain.roi_traces()[:, 1] == pytest.approx(copy.frames[:, 20:30, 5:9].mean(axis=(1, 2)))


def test_an_edit_leaves_the_other_rois_as_they_were_and_reuses_no_id(copy):
    ids, last = copy.results["imaging"]["roi_ids"], rois.centres(copy.rois)[-1]
    edited = api.edit_rois(copy, remove=[0, len(ids) - 1], merge=[(1, 2)], add=[last])
    assert edited.results["imaging"]["roi_ids"] == [*ids[2:-1], ids[-1] + 1]
    assert np.array_equal(edited.roi_traces()[:, 1:-1], copy.roi_traces()[:, 3:-1])
    assert np.array_equal(edited.rois == ids[2], np.isin(copy.rois, ids[1:3]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"remove": [99]}, "no 99"),
        ({"clear": True}, "no ROI"),
        ({"add": [(64, 3)]}, "outside the frames"),
        ({"add": [(3, 3)], "diameter_px": 0}, "from 2 to 200"),
    ],
)
def test_a_bad_edit_stores_nothing(gated, change, message):
    with pytest.raises(InputError, match=message):
        api.edit_rois(gated, **change)
    assert not rigctl.open_session(gated).edits


def test_the_papers_rules_run_on_a_whole_session(gated, tmp_path):
    session = changed(gated, tmp_path / "derived", method="cra", denoise="nmf")
    for condition, found in session.results["glomeruli"].items():
        assert np.nanargmin(true_onsets.onsets(gated, condition).by_roi()) in found["primacy_set"]


@pytest.mark.slow
def test_two_days_get_the_same_rois_from_the_command_line(copy, tmp_path, cli):
    later = simulate(tmp_path / "later", "mouse", 3, SMALL | {"rig.simulation.day": 1})
    assert "turned" in cli("rois", copy.path, later.path, "--register")
    one, other = (rigctl.open_session(session) for session in (copy, later))
    assert one.results["imaging"]["roi_family"] == other.results["imaging"]["roi_family"]
    on = [true_onsets.glomeruli_of(session, session.rois) for session in (one, other)]
    assert np.array_equal(*on)
    assert np.sum(on[0] >= 0) >= 10
    cli("rois", later.path, "--remove", "0", "--save", "rois.tif")
    assert rigctl.open_session(later).results["imaging"]["roi_family"] is None
    with Image.open(tmp_path / "rois.tif") as saved:
        assert len(np.unique(saved.convert("I"))) == len(on[0])
    assert rigctl.replay(one, tmp_path / "t.zarr").results == one.results
