from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigctl.core import channels as link
from rigctl.engine.quality import TrialQc
from rigctl.engine.rings import Ring
from rigctl.errors import RunError, StorageError
from rigctl.model.events import Burst
from rigctl.model.streams import Channel, Stream


def ring_of_32():
    ring = Ring(Stream(name="r", dtype="int64", dimensions=("time",), rate_hz=1))
    ring.memory.unlink()
    return closing(ring)


@given(st.lists(st.integers(0, 32), max_size=10), st.integers(0, 200), st.integers(0, 32))
def test_a_ring_gives_the_right_rows_or_says_that_they_are_gone(sizes, start, n):
    with ring_of_32() as ring:
        for size in sizes:
            ring.write(ring.head + np.arange(size))
        start = min(start, ring.head)
        rows = ring.read(start, stop := min(start + n, ring.head))
        assert rows is None if start < ring.head - 32 else rows.tolist() == list(range(start, stop))


def test_a_ring_refuses_to_overwrite_what_is_not_on_disk():
    with ring_of_32() as ring:
        ring.begin()
        ring.write(np.arange(30))
        with pytest.raises(StorageError, match="disk is too slow"):
            ring.write(np.arange(3))
        ring.release(1)
        ring.write(np.arange(3))
        assert ring.recorded == 33


def verdict(rig, **changes):
    rng = np.random.default_rng(0)
    pulse = np.repeat([0, 1.0, 0], [1000, 1000, 2000])
    signals = {"pid": pulse, "electrode": 0} | changes
    signals = {name: values + rng.normal(0, 0.01, 4000) for name, values in signals.items()}
    channels = [
        Channel(name=n, kind="other", unit="V", scaling=(0, 3e-4), limits=(-5, 5)) for n in signals
    ]
    return TrialQc(rig, channels).problems(signals, slice(1000, 2000))


def test_no_verdict_depends_on_the_size_of_the_response(fly_rig):
    assert verdict(fly_rig) == []
    assert verdict(fly_rig, electrode=3.0 * (np.arange(4000) % 4 == 0)) == []


def test_a_railed_sensor_is_bad(fly_rig):
    assert "pid was clipped" in verdict(fly_rig, pid=np.repeat([0, 5.1, 0], [1000, 1000, 2000]))[0]
    assert (
        "electrode was clipped" in verdict(fly_rig, electrode=np.repeat([0, -5.1], [3900, 100]))[0]
    )


def test_a_flow_is_judged_while_the_odor_is_on_but_may_lag(fly_rig):
    step = np.repeat([50.0, 80, 50], [1000, 1000, 2000])
    wave = 50 + 20 * np.sin(np.arange(4000) / 200)
    for asked, got, problem in [
        (step, np.roll(step, 300), None),
        (np.full(4000, 50.0), np.repeat([50.0, 0, 50], [1000, 1000, 2000]), "gave"),
        (np.repeat([80.0, 50], 2000), np.full(4000, 50.0), "gave 50 sccm, not 80"),
        (wave, np.full(4000, 50.0), "did not follow"),
    ]:
        found = verdict(fly_rig, **{"odor.command": asked, "odor": got})
        assert problem in found[0] if problem else not found


def test_a_camera_that_skips_every_other_trigger_is_caught():
    counts = {"first_frame": 0, "first_exposure": 0, "n_frames": 100, "n_exposures": 100}
    times = {"segment": 0, "time_s": 2, "start_s": 0, "stop_s": 2}
    assert "100 times for 200 triggers" in Burst(**counts, **times, n_triggers=200).problem
    assert Burst(**counts, **times, n_triggers=103).problem is None


def test_a_reply_that_cannot_be_read_is_an_error_and_not_an_endless_wait(tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text(
        "from rigctl.core.channels import serve\n"
        "class Own: pass\n"
        "def main(channel):\n"
        "    while not channel.is_closed: channel.dispatch(lambda message: Own(), 1)\n"
        "serve(main)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    worker = link.Worker("stranger", "strange")
    with pytest.raises(RunError, match=r"was not understood.*Own"):
        link.result(worker.request("show"), 60)
    worker.close()
