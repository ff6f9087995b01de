import shutil

import numpy as np
import pandas
import pytest
import roifile
import tifffile
from scipy.io import savemat

import rigctl
from rigctl.errors import InputError
from rigctl.io.inputs.labels import read_labels
from rigctl.io.readers.movies import open_movies
from rigctl.io.readers.options import Hints
from rigctl.io.readers.sources import Source
from rigctl.storage import nodes

STACK = np.random.default_rng(0).integers(100, 200, (12, 2, 2, 16, 24)).astype(np.uint16)
MOVIE = STACK[:, 0, 1]


def opened(source):
    (movie,) = open_movies(Source.parse(str(source)), Hints())
    return np.concatenate(list(movie.blocks())), movie.rate_hz


def scanimage(path):
    about = "SI.hChannels.channelSave = [1;2]\nSI.hRoiManager.scanFrameRate = 40\n"
    about += "SI.hFastZ.enable = true\nSI.hStackManager.numFramesPerVolumeWithFlyback = 2\n"
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for k, page in enumerate(STACK.reshape(-1, 16, 24)):
            file.write(page, software=about, description=f"frameNumbers = {k:3}", metadata=None)


def frame_by_frame(path):
    for frame in MOVIE:
        tifffile.imwrite(path, frame, append=True)


def imagej(path, **options):
    about = {"axes": "TZCYX", "finterval": 50, "tunit": "msec", "fps": 7}
    tifffile.imwrite(path, STACK, imagej=True, metadata=about, **options)


def ome(path):
    about = {"axes": "TCYX", "TimeIncrement": 50, "TimeIncrementUnit": "ms"}
    tifffile.imwrite(path, STACK[:, 0], ome=True, metadata=about, compression="zlib")


@pytest.mark.parametrize(
    ("write", "choice", "rate_hz"),
    [
        (imagej, ":C2,Z1", 20),
        (lambda path: imagej(path, truncate=True, byteorder=">"), ":z1, c2", 20),
        (ome, ":2", 20),
        (scanimage, ":C2,Z1", 20),
        (frame_by_frame, "", None),
    ],
)
def test_each_kind_of_tiff_gives_its_frames_and_rate(write, choice, rate_hz, tmp_path):
    write(path := tmp_path / "a.tif")
    frames, rate = opened(f"{path}{choice}")
    assert np.array_equal(frames, MOVIE)
    assert rate == pytest.approx(rate_hz)
    with pytest.raises(InputError, match="Write FILE:[CZ]1" if choice else "only one channel"):
        opened(path if choice else f"{path}:C2")


def test_arrays_and_single_images_are_movies_too(tmp_path):
    savemat(tmp_path / "a.mat", {"Y": np.moveaxis(MOVIE, 0, 2), "fps": 30})
    np.save(tmp_path / "a.npy", MOVIE)
    for k, frame in enumerate(MOVIE):
        tifffile.imwrite(tmp_path / f"f{k}.tif", frame)
    for name, rate_hz in {"a.mat": 30, "a.npy": None, "f*.tif": None}.items():
        frames, rate = opened(tmp_path / name)
        assert (np.array_equal(frames, MOVIE), rate) == (True, rate_hz)


@pytest.mark.parametrize("write", [imagej, ome, scanimage, frame_by_frame])
def test_a_tiff_that_was_cut_short_is_refused(write, tmp_path):
    write(path := tmp_path / "a.tif")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    choice = "" if write is frame_by_frame else ":C1,Z1"
    with pytest.raises(InputError, match=r"a\.tif"):
        opened(f"{path}{choice}")


def test_the_files_of_an_ome_set_are_one_movie_and_none_may_be_missing(tmp_path):
    parts = "".join(
        f'<TiffData FirstT="{6 * k}" IFD="0" PlaneCount="6">'
        f'<UUID FileName="m{k}.ome.tif">urn:uuid:{k}</UUID></TiffData>'
        for k in range(2)
    )
    sizes = 'SizeX="24" SizeY="16" SizeC="1" SizeZ="1" SizeT="12"'
    for k in range(2):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{k}"><Image><Pixels Type="uint16" {sizes} '
        xml += f'DimensionOrder="XYCZT">{parts}</Pixels></Image></OME>'
        frames = MOVIE[6 * k : 6 * k + 6]
        tifffile.imwrite(tmp_path / f"m{k}.ome.tif", frames, description=xml, metadata=None)
    assert np.array_equal(opened(tmp_path / "m*.tif")[0], MOVIE)
    (tmp_path / "m1.ome.tif").unlink()
    with pytest.raises(InputError, match="missing"):
        opened(tmp_path / "m*.tif")


def test_a_movie_timed_by_its_pulses_gives_the_true_latency(tmp_path):
    ms = np.arange(9000)
    lines = {"valve": 5 * (ms % 3000 >= 1500) * (ms % 3000 < 2500), "camera": 5 * (ms % 10 < 3)}
    pandas.DataFrame({"time_ms": 5000 + ms} | lines).to_csv(path := tmp_path / "a.csv")
    since_s = (ms[::10] + 1.5) / 1000 % 3 - 1.6
    labels = np.zeros((16, 16), int)
    labels[2:6, 2:6], labels[9:13, 9:13] = 1, 2
    rise = 300 * np.clip(since_s / 0.1, 0, 1) * (since_s < 1)
    light = 1000 + 1000 * (labels > 0) + (labels == 1) * rise[:, None, None]
    np.savez(tmp_path / "a.npz", f=np.random.default_rng(1).poisson(light).astype("i2"), r=labels)
    sources = {"movie": f"{tmp_path / 'a.npz'}:f", "rois": f"{tmp_path / 'a.npz'}:r"}
    sources |= {"valve": f"{path}:valve", "exposures": f"{path}:camera"}
    found = rigctl.import_files(tmp_path / "s.zarr", **sources).results["glomeruli"]["odor"]
    assert found["latency_s"] == [pytest.approx(0.1, abs=0.01), None]


def test_uneven_ome_times_are_kept(tmp_path):
    starts = np.cumsum([0, *[0.1, 0.12] * 5, 0.1])
    about = {"axes": "TYX", "Plane": {"DeltaT": (5 + starts).tolist()}}
    tifffile.imwrite(path := tmp_path / "a.ome.tif", MOVIE, metadata=about)
    session = rigctl.import_files(tmp_path / "s.zarr", movie=path)
    assert session.frame_times_s == pytest.approx(starts + 0.05)


def test_a_movie_with_no_rate_gets_no_times_and_cannot_join_signals(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", MOVIE)
    session = rigctl.import_files(tmp_path / "s.zarr", movie=path)
    assert np.isnan(session.frame_times_s).all()
    assert "--rate" in session.notes[0].text
    (pid := tmp_path / "pid.csv").write_text("time_s,x\n0,1\n1,3\n2,2\n")
    with pytest.raises(InputError, match="--rate movie=HZ"):
        rigctl.import_files(tmp_path / "t.zarr", movie=path, stimulus=pid)
    with pytest.raises(InputError, match="--movie-start"):
        rigctl.import_files(tmp_path / "t.zarr", movie=path, stimulus=pid, rate_hz=12)
    late = rigctl.import_files(
        tmp_path / "t.zarr", movie=path, stimulus=pid, rate_hz=12, movie_start_s=1
    )
    assert late.frame_times_s == pytest.approx(1 + (np.arange(12) + 0.5) / 12)


def test_imagej_shapes_cover_the_pixels_whose_centres_they_hold(tmp_path):
    kinds = roifile.ROI_TYPE
    box = roifile.ImagejRoi(roitype=kinds.RECT, top=1, left=2, bottom=4, right=7, name="box")
    oval = roifile.ImagejRoi(roitype=kinds.OVAL, top=6, left=0, bottom=16, right=10, name="oval")
    ell = roifile.ImagejRoi.frompoints([[6, 2], [12, 2], [12, 8], [10, 8], [10, 4], [6, 4]])
    roifile.roiwrite(path := tmp_path / "RoiSet.zip", [box, oval, ell])
    expected = np.zeros((16, 24), int)
    expected[1:4, 2:7] = 1
    expected[np.hypot(*(np.indices((16, 24)) + 0.5 - [[[11]], [[5]]])) <= 5] = 2
    expected[2:4, 6:12] = expected[4:8, 10:12] = 3
    expected[2:4, 6] = 0  # shared
    assert np.array_equal(read_labels(path, (16, 24)), expected)
    with pytest.raises(InputError, match="outside frames of 8 x 8"):
        read_labels(path, (8, 8))


def test_labels_masks_and_stacks_of_masks_agree(tmp_path):
    labels = np.zeros((16, 24), np.int64)
    labels[1:3, 1:3], labels[8:12, 5:9] = 1, 2
    tifffile.imwrite(tmp_path / "labels.tif", labels)
    tifffile.imwrite(tmp_path / "mask.tif", (255 * (labels > 0)).astype(np.uint8))
    savemat(tmp_path / "stack.mat", {"masks": np.dstack([labels == 1, labels == 2])})
    for name in ("labels.tif", "mask.tif", "stack.mat"):
        assert np.array_equal(read_labels(tmp_path / name, (16, 24)), labels)


@pytest.fixture
def pulsed(tmp_path):
    """Three bursts of four pulses, each 4 ms long."""
    line = np.zeros(3000)
    starts = (np.array([100, 1100, 2100])[:, None] + 20 * np.arange(4)).ravel()
    line[starts[:, None] + np.arange(4)] = 5
    pandas.DataFrame({"camera": line}).to_csv(path := tmp_path / "line.csv", index=False)
    return rigctl.import_files(tmp_path / "s.zarr", exposures=path, rate_hz=1000), (
        starts + 2
    ) / 1000


def test_a_burst_with_a_frame_too_few_loses_its_times_and_shifts_no_other(pulsed, tmp_path):
    session, middles_s = pulsed
    raw = {path: path.read_bytes() for path in session.path.glob("segments/**/*") if path.is_file()}
    for k, frames in enumerate((MOVIE[:4], MOVIE[4:7], MOVIE[8:])):
        tifffile.imwrite(tmp_path / f"t{k}.tif", frames, photometric="minisblack")
    attached = rigctl.attach_movie(session, tmp_path / "t*.tif")
    expected = [*middles_s[:4], *[np.nan] * 3, *middles_s[8:]]
    assert attached.frame_times_s == pytest.approx(expected, nan_ok=True)
    assert [gap.reason for gap in attached.gaps] == ["3 frames for 4 exposure pulses"]
    back = rigctl.import_files(
        tmp_path / "b.zarr", nwb=rigctl.export(attached, tmp_path / "a.nwb", to="nwb")
    )
    assert np.array_equal(back.frames[:], np.delete(MOVIE, 7, axis=0))
    assert back.gaps == attached.gaps

    tifffile.imwrite(tmp_path / "whole.tif", MOVIE)
    again = rigctl.attach_movie(session, tmp_path / "whole.tif")
    assert (again.frame_times_s, again.gaps) == (pytest.approx(middles_s), [])
    assert all(path.read_bytes() == content for path, content in raw.items())
    assert rigctl.verify(session.path) == []


def test_one_file_with_the_wrong_count_is_refused_and_leaves_nothing(pulsed, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", MOVIE[1:])
    with pytest.raises(InputError, match="11 frames in 1 file, but 12 exposure pulses in 3 bursts"):
        rigctl.attach_movie(pulsed[0], path)
    session = rigctl.open_session(pulsed[0].path)
    assert (session.edits, list(session.path.glob("movies/*/*"))) == ([], [])


@pytest.mark.slow
def test_an_attached_movie_gives_the_results_of_one_that_rigctl_recorded(mouse_session, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", mouse_session.frames[:])
    shutil.copytree(
        mouse_session.path, bare := tmp_path / "s.zarr", ignore=shutil.ignore_patterns("frames")
    )
    about = nodes.read_node(bare / "segments/0")["attributes"]
    about["streams"].remove("frames")
    nodes.write_group(bare / "segments/0", about)
    attached = rigctl.attach_movie(bare, tmp_path / "a.tif")
    assert attached.results == mouse_session.results


@pytest.mark.slow
def test_a_replay_holds_an_attached_movie_as_its_own(pulsed, tmp_path):
    np.save(tmp_path / "a.npy", MOVIE)
    np.save(tmp_path / "rois.npy", np.eye(16, 24, dtype=int) * np.arange(24))
    attached = rigctl.attach_movie(pulsed[0], tmp_path / "a.npy", rois=tmp_path / "rois.npy")
    replayed = rigctl.replay(attached, tmp_path / "t.zarr")
    assert np.array_equal(replayed.frames[:], MOVIE)
    assert np.array_equal(replayed.roi_traces(), attached.roi_traces())
    assert replayed.roi_traces().shape == (12, 15)
