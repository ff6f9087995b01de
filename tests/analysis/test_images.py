import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from rigctl.analysis.imaging import motion, registration, rois
from rigctl.errors import InputError
from rigctl.sim.animals.optics import Optics
from rigctl.sim.animals.tissue import Scene
from rigctl.sim.settings.mouse import MouseSettings


def tissue(shape, seed=0):
    texture = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 3)
    return 1000 + 100 * texture / texture.std()


def spots(shape, centres, diameter):
    rows, columns = np.indices(shape)
    reach = (np.hypot(rows - row, columns - column) / (diameter / 2) for row, column in centres)
    return sum(np.exp(-(r**4)) for r in reach)


def bulb(mouse, day):
    optics = Optics(day, np.zeros(64), (128, 128), MouseSettings(mouse=mouse, day=day))
    still = Scene(np.zeros(64), np.zeros(2), np.ones((3, 3)))
    return optics.render([still] * 10).mean(axis=0), optics.centres_px


@pytest.mark.parametrize("shape", [(64, 80), (201, 255), (400, 420)])
def test_shifts_are_found_to_a_tenth_of_a_pixel_whatever_the_light(shape):
    rng, wide = np.random.default_rng(1), tissue(np.add(shape, 20))
    track = motion.Tracker(wide[10:-10, 10:-10])
    for shift in rng.uniform(-3.5, 3.5, (5, 2)):
        frame = rng.poisson(rng.uniform(0.5, 2) * ndimage.shift(wide, shift)[10:-10, 10:-10])
        assert track(frame) == pytest.approx(shift, abs=0.1)


@given(st.floats(-6, 6), st.floats(-6, 6))
def test_undoing_a_shift_equals_scipy(down, right):
    image, shift = tissue((40, 50)), np.array([down, right])
    moved = ndimage.shift(image, shift, mode="nearest")
    undone = motion.undo(moved, shift, image.astype(np.float32))
    assert undone[8:-8, 8:-8] == pytest.approx(image[8:-8, 8:-8], abs=2)
    assert np.abs(undone - image).max() < 30


def test_frames_without_detail_are_not_tracked_and_a_dark_frame_is_not_moved():
    rng = np.random.default_rng(0)
    assert not motion.template_of(rng.poisson(300, (50, 64, 64)))[1]
    template, trackable = motion.template_of(rng.poisson(tissue((64, 64)), (50, 64, 64)))
    assert trackable
    assert not motion.Tracker(template)(rng.poisson(3, (64, 64))).any()


def test_roi_means_equal_ndimage():
    rng = np.random.default_rng(0)
    labels, frame = rng.choice([0, 2, 3, 7], (20, 30)), rng.integers(0, 65536, (20, 30), np.uint16)
    expected = ndimage.mean(frame.astype(float), labels, [2, 3, 7])
    assert rois.RoiMeans(labels)(frame)[0] == pytest.approx(expected)


def test_the_surround_sees_diffuse_light_but_no_roi():
    labels = rois.with_disc(rois.with_disc(np.zeros((60, 60), int), 30, 22, 9), 30, 36, 9)
    means, surround = rois.RoiMeans(labels)(7 + 50 * (labels == 2))
    assert means == pytest.approx([7, 57])
    assert surround == pytest.approx([7, 7])


def test_noise_has_no_rois():
    images = np.random.default_rng(0).normal(0, 3, (5, 128, 128))
    assert not rois.find_resting(300 + images[0]).any()
    assert not rois.find_responsive(list(images)).any()


@pytest.mark.parametrize("diameter", [6, 12, 24])
def test_responsive_spots_are_found_at_their_own_size(diameter):
    rng, centres = np.random.default_rng(2), [(20, 30), (25, 90), (70, 60), (100, 20), (105, 100)]
    maps = [
        0.03 * spots((128, 128), part, diameter) + rng.normal(0, 0.01, (128, 128))
        for part in (centres[:3], centres[2:])
    ]
    found = rois.find_responsive(maps)
    assert rois.centres(found) == pytest.approx(np.array(centres), abs=diameter / 5)
    assert rois.mean_diameter(found) == pytest.approx(diameter, rel=0.3)


def test_glomeruli_keep_their_identities_on_another_day():
    (first, where), (second, moved) = bulb(3, 0), bulb(3, 2)
    labels = [rois.find_resting(image) for image in (first, second)]

    def identities(image, centres):
        return np.linalg.norm(rois.centres(image)[:, None] - centres, axis=2).argmin(axis=1)

    matched = registration.match_rois(first, labels[0], second, labels[1])
    assert np.mean(matched >= 0) > 0.8
    ours, theirs = identities(labels[0], where), identities(labels[1], moved)
    assert (ours == theirs[matched])[matched >= 0].all()
    poses = [registration.Pose(0, (0, 0)), registration.find_pose(first, second)]
    one, other = registration.common_rois(poses, labels)
    assert np.array_equal(rois.ids(one), rois.ids(other))
    assert np.array_equal(identities(one, where), identities(other, moved))


def test_another_animal_is_not_registered():
    with pytest.raises(InputError, match="do not match"):
        registration.find_pose(bulb(3, 0)[0], bulb(4, 0)[0])
