"""Kills processes during a run, and checks what was stored."""

import json
import time

import numpy as np
import zarr

import rigctl
from support.harness import Bench, until

SPEED = 1.01
# When the supervisor dies, acquisition goes safe and records that, so its last moments differ.
_AFTERMATH_S = 0.15


def reference(folder, kind):
    bench = Bench(folder, kind).launch("--speed", str(SPEED))
    assert bench.finish()[0] == 0
    return rigctl.open_session(bench.out)


def kill_once(folder, kind, whole, target, seed):
    """Raises if anything is wrong. Gives the seconds of recording that were lost."""
    bench = Bench(folder, kind).launch("--speed", str(SPEED))
    try:
        began = until(lambda: bench.entry("recording"))["wall_s"]
        moment = np.random.default_rng(seed).uniform(0, whole.duration_s / SPEED - 0.3)
        time.sleep(max(began + moment - time.time(), 0))
        killed_s = (bench.kill(target) - began) * SPEED
        code, errors = bench.finish()
        assert "Traceback" not in errors, errors
        assert (code == 0) == (target == "analyst"), errors
        stored_s = _compare(bench.out, whole, _AFTERMATH_S * (target == "supervisor"))
        assert rigctl.verify(bench.out) == []
        assert np.isfinite(rigctl.open_session(bench.out).signal("pid")).all()

        assert bench.launch("--speed", "max", "--resume").finish()[0] == 0
        session = rigctl.open_session(bench.out)
        assert session.finish_reason == "completed"
        assert _completed(session) == _completed(whole)
        assert session.derived.complete
        return max(killed_s - stored_s, 0)
    finally:
        bench.close()


def _completed(session):
    return [(t.planned, t.condition, t.params) for t in session.trials if t.status == "completed"]


def _compare(path, whole, unlike_s):
    """With plain zarr. Gives the seconds for which every stream is there."""
    ours, theirs = (zarr.open_group(p, mode="r")["segments/0"] for p in (path, whole.path))
    seconds = []
    for name in ours.attrs["streams"]:
        rows, about = ours[name][:], ours[name].attrs
        if name == "events":
            lines = [json.loads(line) for line in rows.tobytes().splitlines()]
            assert all(line["time_s"] <= min(seconds[:2]) + 1e-9 for line in lines)
            continue
        rate_hz = about["rate_hz"] or theirs["frames"].attrs["frame_rate_hz"]
        n = max(len(rows) - round(unlike_s * rate_hz), 0)
        np.testing.assert_array_equal(rows[:n], theirs[name][:n])
        # Frames are stored up to the time of the first one that is missing.
        times = np.append(theirs["exposures"][:], np.inf) if not about["rate_hz"] else None
        seconds.append(len(rows) / rate_hz if times is None else times[len(rows)])
    return min(seconds)
