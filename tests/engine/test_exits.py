"""Every exit that software can see leaves the rig safe, by the emulated rig's own log."""

import signal
import subprocess
import sys
import textwrap
import threading

import psutil
import pytest

import rigctl
from rigctl import Phase, Trial
from rigctl.errors import RunError, UnsafeError
from support.harness import until
from support.stops import LONG

posix = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def script(bench, body, output=subprocess.PIPE):
    """Runs `body` in a program that has a vial open."""
    start = (
        f"import signal, sys, time, rigctl\nrig = rigctl.connect({str(bench.rig)!r}, sim=True)\n"
    )
    start += "rig.open_vial('acetone')\nrig.wait(0.5)\n"
    command = [sys.executable, "-c", start + textwrap.dedent(body)]
    return subprocess.run(command, stdout=output, stderr=output, text=True, check=False, timeout=90)


@posix
@pytest.mark.parametrize(
    ("kind", "name", "who"),
    [
        ("fly", "SIGTERM", "all"),
        ("mouse", "SIGHUP", "all"),
        ("fly", "SIGTERM", "supervisor"),
        ("fly", "SIGTERM", "acquisition"),
    ],
)
def test_a_termination_signal_leaves_a_board_without_a_watchdog_safe(bench, kind, name, who):
    rig = bench(kind, LONG[kind] | {"rig.simulation.board": "USB-6363"}).launch()
    until(rig.odor_is_on)
    for role, process in rig.processes().items():
        if who in (role, "all"):
            process.send_signal(getattr(signal, name))
    code, errors = rig.finish()
    session = rigctl.open_session(rig.out)
    assert rig.safe_since()
    assert code != 0
    assert "Traceback" not in errors
    assert (session.finish_reason, session.trials[-1].status) == ("interrupted", "aborted")
    assert session.finish_message
    assert rigctl.verify(rig.out) == []


@pytest.mark.parametrize("disk_first_s", [-0.4, -0.05, 0, 0.3])
def test_what_could_not_be_made_safe_is_raised_and_stored_beside_a_full_disk(bench, disk_first_s):
    mouse = bench("mouse", LONG["mouse"] | {"camera": False})
    faults = ["unplugged-serial@3.5", f"full-disk@{3.5 + disk_first_s}"]
    with pytest.raises(UnsafeError, match="Check the rig by hand"):
        rigctl.run(
            mouse.protocol,
            mouse.rig,
            mouse.out,
            sim=True,
            overrides=mouse.overrides,
            faults=faults,
            speed=2,
        )
    assert "Check the rig by hand" in rigctl.open_session(mouse.out).info()["finish_message"]


def test_a_stop_is_not_confirmed_by_a_device_that_cannot_be_reached(bench):
    mouse = bench("mouse")
    rig = rigctl.connect(mouse.rig, sim=True, speed="max", faults=["unplugged-serial@1.02"])
    recording = rig.start_recording(mouse.out)
    rig.open_vial("hexanal")
    rig.wait(1 - recording.elapsed_s)
    with pytest.raises(UnsafeError, match="Check the rig by hand"):
        rig.stop()
    assert not rig.stop_confirmed
    with pytest.raises(UnsafeError):
        rig.close()


def test_ctrl_c_in_wait_shuts_the_vial_and_the_rig_can_go_on(bench):
    fly = bench("fly")
    rig = rigctl.connect(fly.rig, sim=True)
    rig.open_vial("acetone")
    until(fly.odor_is_on)
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        rig.wait(30)
    assert fly.safe_since()
    rig.wait(1)
    rig.open_vial("acetone")
    until(fly.odor_is_on)
    rigctl.make_safe(fly.rig, sim=True)  # through this program's own connection
    assert fly.safe_since()
    with pytest.raises(RunError, match="this program's own"):
        rigctl.connect(fly.rig, sim=True)
    rig.close()


@pytest.mark.parametrize("recording", [False, True])
def test_a_dropped_connection_is_closed(bench, recording):
    fly, before = bench("fly"), set(psutil.Process().children())
    rig = rigctl.connect(fly.rig, sim=True)
    kept = rig.start_recording(fly.out) if recording else None
    rig.open_vial("acetone")
    until(fly.odor_is_on)
    del rig
    assert fly.safe_since()
    assert not [
        p for p in set(psutil.Process().children()) - before if "rigctl" in str(p.cmdline())
    ]
    assert not kept or rigctl.open_session(fly.out).finish_reason == "interrupted"
    rigctl.make_safe(fly.rig, sim=True)


def test_a_protocol_runs_to_its_end_though_only_its_run_is_kept(bench):
    fly = bench("fly")
    protocol = rigctl.load_protocol(fly.protocol, fly.overrides)
    run = rigctl.connect(fly.rig, sim=True, speed="max").start(protocol, fly.out)
    assert run.wait().trials_completed == 3
    until(fly.safe_since)


def test_sys_exit_with_a_vial_open_is_safe_before_the_program_ends(bench):
    done = script(fly := bench("fly"), "sys.exit(7)")
    assert (done.returncode, done.stderr) == (7, "")
    assert fly.safe_since()


def test_ctrl_c_in_a_programs_own_code_shuts_the_vial(bench):
    body = """
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            time.sleep(1)
        print(rig.stop_confirmed, rig.latest("vials.acetone.command", 0.1).max())
    """
    assert script(bench("fly"), body).stdout.split() == ["True", "0.0"]


@pytest.mark.parametrize("cell", ["signal.raise_signal(signal.SIGINT)", "sys.exit()"])
def test_an_interrupted_notebook_cell_shuts_the_vial(bench, tmp_path, monkeypatch, cell):
    fly = bench("fly")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = [
        f"import signal, sys, time, rigctl; rig = rigctl.connect({str(fly.rig)!r}, sim=True)",
        "rig.open_vial('acetone'); rig.wait(0.5)",
        cell,
        "time.sleep(1); print('open:', rig.latest('vials.acetone.command', 0.1).max())",
    ]
    kernel = (
        "import signal\n"
        "from IPython import InteractiveShell\n"
        f"for cell in {cells!r}:\n"
        "    signal.signal(signal.SIGINT, signal.default_int_handler)  # as ipykernel does\n"
        "    InteractiveShell.instance().run_cell(cell)\n"
    )
    done = subprocess.run(
        [sys.executable, "-c", kernel], capture_output=True, text=True, check=True
    )
    assert "open: 0.0" in done.stdout


def test_sys_exit_in_a_protocol_is_a_fault_that_ends_the_recording(bench):
    fly = bench("fly")

    class Quitting(rigctl.Protocol):
        def trials(self, rng):
            yield Trial("x", [Phase("pulse", 3, odor="acetone")])
            if fly.out.exists():  # so it passes the check
                sys.exit()

    with rigctl.connect(fly.rig, sim=True, speed="max") as rig:
        with pytest.raises(RunError, match=r"called sys\.exit"):
            rig.run(Quitting(), fly.out)
        assert fly.safe_since()
        assert rig.state == "idle"
    assert rigctl.open_session(fly.out).finish_reason == "fault"


@posix
def test_a_killed_script_is_noticed_though_a_process_that_it_forked_lives_on(bench, tmp_path):
    fly = bench("fly")
    body = """
        import os
        if child := os.fork():
            print(child, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(60)
    """
    printed = tmp_path / "printed.txt"
    with printed.open("w") as file:  # a pipe would be read until the child ends
        script(fly, body, file)
    child = psutil.Process(int(printed.read_text().split()[0]))
    try:
        until(fly.safe_since, 20)
        assert child.status() == psutil.STATUS_SLEEPING
    finally:
        child.kill()
