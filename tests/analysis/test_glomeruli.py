import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal, stats

from rigctl.analysis import glomeruli, rois
from rigctl.errors import InputError

TIMES = np.arange(-50, 61) / 100
LATENCIES = st.lists(st.sampled_from([0.01, 0.02, 0.03, 0.05, np.nan]), min_size=1, max_size=12)


def rises(onsets, amplitudes):
    since = np.maximum(TIMES - np.asarray(onsets)[:, None], 0)
    return np.asarray(amplitudes)[:, None] * (1 - np.exp(-since / 0.04)) * np.exp(-since / 0.5)


@pytest.mark.parametrize("memory", [0, 0.9])
@pytest.mark.parametrize("n_trials", [1, 10])
def test_silent_traces_fool_the_published_rule_but_not_the_default(memory, n_trials):
    white = np.random.default_rng(1).standard_normal((n_trials, 2000, 211))
    noise = signal.lfilter([1], [1, -memory], white)[..., 100:]
    assert np.isfinite(glomeruli.latencies(noise, TIMES, method="published")).mean() > 0.55
    assert np.isfinite(glomeruli.latencies(noise, TIMES)).mean() < 0.005


def test_onsets_are_finer_than_a_frame_whatever_the_amplitude():
    rng = np.random.default_rng(2)
    onsets, amplitudes = rng.uniform(0.02, 0.3, 120), np.repeat([4, 12, 40], 40)
    dff = rises(onsets, amplitudes) + rng.standard_normal((10, 120, len(TIMES)))
    errors = (glomeruli.latencies(dff, TIMES) - onsets).reshape(3, 40)
    assert np.abs(errors.mean(axis=1)).max() < 0.004
    assert errors.std() < 0.004


def test_a_response_to_clean_air_is_not_taken_for_odor():
    rng = np.random.default_rng(3)
    air = rises([0.03] * 40, [6] * 40)
    odor = air + rises([0.12] * 40, [8] * 10 + [0] * 30)
    dff, blanks = (mean + rng.standard_normal((10, 40, len(TIMES))) for mean in (odor, air))
    found = glomeruli.latencies(dff, TIMES, blanks=blanks)
    assert found[:10] == pytest.approx(0.12, abs=0.015)
    assert np.isnan(found[10:]).all()


def test_traces_without_noise_are_handled():
    found = glomeruli.latencies(rises([0.08, 0.08], [1, 0])[None], TIMES)
    assert found == pytest.approx([0.08, np.nan], abs=0.005, nan_ok=True)


@given(LATENCIES)
def test_ranks_equal_scipy_with_non_responders_tied_last(latency):
    assert glomeruli.ranks(latency) == pytest.approx(stats.rankdata(np.nan_to_num(latency, nan=9)))


@given(LATENCIES, st.integers(1, 6), st.randoms())
def test_primacy_never_depends_on_roi_order_nor_holds_a_non_responder(latency, size, random):
    latency = np.array(latency)
    order = random.sample(range(len(latency)), len(latency))
    weights = glomeruli.primacy_weights(latency, size)
    assert glomeruli.primacy_weights(latency[order], size) == pytest.approx(weights[order])
    assert weights.sum() == pytest.approx(min(size, np.isfinite(latency).sum()))
    assert np.isfinite(latency[glomeruli.primacy_set(latency, size)]).all()


def test_times_in_milliseconds_are_refused():
    with pytest.raises(InputError, match="in seconds"):
        glomeruli.latencies(np.zeros((1, 1, len(TIMES))), TIMES * 1000)


def test_roi_means_equal_ndimage():
    rng = np.random.default_rng(0)
    labels, frames = (
        rng.choice([0, 2, 3, 7], (20, 30)),
        rng.integers(0, 65536, (3, 20, 30), np.uint16),
    )
    expected = [ndimage.mean(frame.astype(float), labels, [2, 3, 7]) for frame in frames]
    assert [rois.RoiMeans(labels)(f)[0] for f in frames] == pytest.approx(np.array(expected))


def test_an_image_of_noise_has_no_rois():
    image = np.random.default_rng(0).normal(300, 3, (128, 128))
    assert not rois.find_resting(image, diameter_px=9).any()


def test_a_larger_response_to_the_second_sniff_does_not_move_the_onset():
    mean = rises([0.05] * 10, [6] * 10) + rises([0.3] * 10, [18] * 10)
    dff = mean + np.random.default_rng(4).standard_normal((8, *mean.shape))
    assert glomeruli.latencies(dff, TIMES) == pytest.approx(0.05, abs=0.01)
