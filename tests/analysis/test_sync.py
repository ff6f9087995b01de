import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigctl.analysis.sync import ClockMap


@given(st.integers(0, 999), st.sampled_from([20.0, 30.0]), st.floats(-200, 200), st.integers(0, 8))
def test_a_foreign_clock_is_tied_to_ours_despite_drift_delay_and_lost_pulses(
    seed, khz, ppm, late_by
):
    rng, clock = np.random.default_rng(seed), ClockMap()
    ours = np.cumsum(rng.integers(100, 300, 150))
    theirs = lambda ms: np.ceil((ms + 987654) * khz * (1 + ppm * 1e-6)).astype(int)  # noqa: E731
    for k, tick in enumerate(ours):
        clock.sent(tick)
        if k >= late_by and rng.random() > 0.1:
            assert clock.seen(theirs(ours[k - late_by])) in (None, ours[k - late_by])
    spikes = rng.uniform(ours[-20], ours[-10], 50)
    assert clock.ours(theirs(spikes)) == pytest.approx(spikes, abs=0.06)
