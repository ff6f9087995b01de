"""Each test reads the emulated rig's own log. `benchmarks/stops.py` measures the delays."""

import signal
import sys
import time
from pathlib import Path

import pytest

import rigctl
from support import kills
from support.harness import until
from support.stops import LONG, stop_by

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and /proc")


@pytest.mark.parametrize(
    ("kind", "way", "reason"),
    [
        ("mouse", "supervisor killed", "interrupted"),
        ("mouse", "acquisition killed", "fault"),
        ("fly", "acquisition hung", "fault"),
        ("fly", "writer killed", "fault"),
    ],
)
def test_a_death_mid_pulse_leaves_the_rig_safe_and_nothing_behind(bench, kind, way, reason):
    # Without the watchdog, so that it is supervision that is being tested.
    stop_by(rig := bench(kind, LONG[kind] | {"rig.daq.watchdog": False}), way)
    code, errors = rig.finish()
    assert rig.safe_since()
    assert code != 0
    assert "Traceback" not in errors
    assert rigctl.open_session(rig.out).finish_reason == reason
    assert rig.shared_memory
    assert not any(Path(name).exists() for name in rig.shared_memory)


def test_with_everything_killed_only_the_watchdog_shuts_the_vial(bench, cli):
    stop_by(guarded := bench("mouse", LONG["mouse"]), "all killed")
    assert guarded.entry("watchdog")
    assert guarded.safe_since("board")
    cli("safe", "--rig", guarded.rig, "--sim")

    stop_by(bare := bench("fly", LONG["fly"] | {"rig.daq.watchdog": False}), "all killed")
    assert bare.odor_is_on()
    cli("safe", "--rig", bare.rig, "--sim")
    assert bare.safe_since()
    assert guarded.safe_since()


def test_a_new_run_first_shuts_what_a_killed_one_left_open(bench):
    fly = bench("fly", {"rig.daq.watchdog": False}).launch("--speed", "3")
    until(fly.odor_is_on)
    fly.kill("all")
    fly.finish()
    assert fly.odor_is_on()
    seen = len(fly.log())
    assert fly.launch("--speed", "3", "--resume", "--max-trials", "1").finish()[0] == 0
    assert fly.log()[seen] | {"time_s": 0, "wall_s": 0} == {
        "output": "port0/line0", "value": 0, "time_s": 0, "wall_s": 0,
    }  # fmt: skip


def test_ctrl_c_again_and_again_while_waiting_for_a_sniff_closes_the_vial(bench):
    mouse = bench("mouse", {"sniff_timeout_s": 60}).launch("--fault", "dead-sensor@0")
    until(lambda: mouse.outputs().get("port0/line9"))
    time.sleep(2)
    while mouse.process.poll() is None:
        mouse.process.send_signal(signal.SIGINT)
        time.sleep(0.01)
    code, errors = mouse.finish()
    session = rigctl.open_session(mouse.out)
    assert mouse.safe_since()
    assert mouse.entry("port1/line0") is None
    assert (code, errors.splitlines()[-1]) == (
        130,
        f"Stopped. What was recorded is in {mouse.out}.",
    )
    assert (session.finish_reason, session.trials_completed, session.gaps) == ("aborted", 0, [])
    assert session.derived.complete


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return kills.reference(tmp_path_factory.mktemp("whole"), "mouse")


@pytest.mark.parametrize(("target", "seed"), [("all", 0), ("writer", 2), ("supervisor", 3)])
def test_after_a_kill_every_stored_sample_is_right_and_resume_completes(
    tmp_path, whole, target, seed
):
    assert kills.kill_once(tmp_path, "mouse", whole, target, seed) < whole.duration_s / 2
