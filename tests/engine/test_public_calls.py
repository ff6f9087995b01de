"""No call that a script can make, right or wrong, may harm a recording."""

import inspect
import itertools
import math
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import rigctl
from rigctl.engine.supervisor.engine import Engine
from rigctl.engine.supervisor.run import Run
from rigctl.errors import InputError, RigctlError, RunError
from rigctl.protocols import Staircase
from rigctl.protocols.starters import FLY
from support.harness import until

SIM = {"sim": True, "speed": "max", "seed": 1}
BRIEF = Staircase(step_s=0.1, interval_s=0.5, repeats=2, delivery={"tuning": False})
NEW_PATH = object()
WRONG = [None, "", "80 sccm", "caf\udce9", "a\0b", math.nan, math.inf, -1, 1e300, [], {"a": 1}, len]
RIGHT = {
    Engine: {
        "close": (),
        "close_vials": (),
        "commission": (["no such procedure"], NEW_PATH),
        "latest": ("pid", 0.1),
        "latest_frame": (),
        "open_vial": ("acetone",),
        "puff": ("acetone", 0.05),
        "rate_hz": ("pid",),
        "record": (NEW_PATH, 0.1),
        "refill_simulated_vials": (),
        "run": (BRIEF, NEW_PATH),
        "save_recent": (NEW_PATH, 0.2),
        "set_camera": (True,),
        "set_final_valve": (True,),
        "set_flow": ("odor", 80),
        "start": (BRIEF, NEW_PATH),
        "start_job": (None, None),
        "start_recording": (NEW_PATH, None),
        "stop": (),
        "until_stopped": (),
        "wait": (0.05,),
    },
    Run: {
        "finish": (),
        "give_up_analysis": (),
        "join": (),
        "note": ("A note.",),
        "pause": (),
        "redo": (),
        "set_speed": (2,),
        "skip": (),
        "stop": (),
        "unpause": (),
        "wait": (None,),
    },
}


def public(kind, is_member):
    return [name for name, _ in inspect.getmembers(kind, is_member) if not name.startswith("_")]


def spoilt(args):
    """The right arguments, and then each of them replaced by each wrong value."""
    yield args
    for k, wrong in itertools.product(range(len(args)), WRONG):
        yield (*args[:k], wrong, *args[k + 1 :])


class Script:
    """A connected rig, with every run that it has started."""

    def __init__(self, folder):
        self.rig, self.runs = rigctl.connect(FLY / "rig.toml", **SIM), []
        self.new_paths = (Path(folder) / f"{k}.zarr" for k in itertools.count())

    def call(self, target, name, args):
        """It must give a result, or a RigctlError."""
        right_args = RIGHT[type(target)][name]
        if any(
            r is NEW_PATH and a in ("80 sccm", "caf\udce9")
            for r, a in zip(right_args, args, strict=True)
        ):
            return  # these are fine names for a session, in the working folder
        if isinstance(target, Run) and name in ("wait", "join"):
            target.stop()  # or it might wait for a `finish` that never comes
            args = [(lambda run: None) if arg is len else arg for arg in args]
        with suppress(RigctlError):
            result = getattr(target, name)(
                *(next(self.new_paths) if a is NEW_PATH else a for a in args)
            )
            if isinstance(result, Run):
                self.runs.append(result)

    def check(self):
        assert self.rig.fault is None
        for target in (self.rig, *self.runs[-1:]):
            repr(target)
            for name in public(type(target), inspect.isdatadescriptor):
                getattr(target, name)

    def close(self):
        self.rig.close()
        for run in self.runs:
            assert run.end.reason != "fault", run.end.message
            assert rigctl.verify(run.path) == []


@pytest.mark.parametrize("kind", RIGHT)
def test_the_calls_below_are_all_the_public_ones(kind):
    assert list(RIGHT[kind]) == public(kind, inspect.isfunction)


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize("state", ["idle", "by hand", "protocol", "stopping", "closed"])
def test_every_call_in_every_state_gives_a_result_or_a_rigctl_error(tmp_path, state):
    script = Script(tmp_path)
    rig = script.rig

    def enter_state():
        if rig.state == "closed":
            return
        if state in ("idle", "stopping") or (script.runs and script.runs[-1].end):
            rig.stop(wait=state != "stopping")
        if state != "stopping" and script.runs and script.runs[-1].end:
            script.runs[-1].join()
        if state == "by hand" and rig.state == "idle":
            script.call(rig, "start_recording", (NEW_PATH, None))
        if state == "protocol" and rig.state == "idle":
            script.call(rig, "start", (BRIEF.model_copy(update={"repeats": 200}), NEW_PATH))

    script.call(rig, "start_recording", (NEW_PATH, 0.1))
    script.runs[0].join()
    if state == "closed":
        rig.close()
    for kind, calls in RIGHT.items():
        for name, right_args in calls.items():
            for args in spoilt(right_args) if name != "close" else ():
                enter_state()
                script.call(rig if kind is Engine else script.runs[-1], name, args)
                script.check()
    script.close()


class AnyScript(RuleBasedStateMachine):
    @initialize()
    def connect(self):
        self.folder = tempfile.TemporaryDirectory()
        self.script = Script(self.folder.name)

    @rule(name=st.sampled_from(["start", "start_recording"]))
    def begin_a_run(self, name):
        self.script.call(self.script.rig, name, RIGHT[Engine][name])

    @rule(name=st.sampled_from(list(RIGHT[Engine])), data=st.data())
    def call_the_rig(self, name, data):
        self.script.call(self.script.rig, name, self.arguments(RIGHT[Engine][name], data))

    @precondition(lambda self: self.script.runs)
    @rule(name=st.sampled_from(list(RIGHT[Run])), data=st.data())
    def call_a_run(self, name, data):
        run = data.draw(st.sampled_from(self.script.runs[-2:]))
        self.script.call(run, name, self.arguments(RIGHT[Run][name], data))

    @invariant()
    def nothing_is_harmed(self):
        self.script.check()

    def teardown(self):
        if hasattr(self, "script"):
            with self.folder:
                self.script.close()

    def arguments(self, right_args, data):
        return data.draw(st.just(right_args) | st.sampled_from(list(spoilt(right_args))))


TestAnyScript = AnyScript.TestCase
TestAnyScript.settings = settings(max_examples=5, stateful_step_count=40, phases=[Phase.generate])


def test_a_wrong_call_is_named_and_the_recording_goes_on(fly_rig, tmp_path):
    with rigctl.connect(fly_rig, **SIM) as rig:
        recording = rig.start_recording(tmp_path / "s.zarr")
        with pytest.raises(InputError, match="set_flow: sccm cannot be '80 sccm'"):
            rig.set_flow("odor", "80 sccm")
        with pytest.raises(InputError, match="wait: seconds cannot be nan"):
            rig.wait(math.nan)
        with pytest.raises(RunError, match="Only a replay"):
            recording.set_speed(2)
        recording.note("caf\udce9")
        rig.wait(0.2)
        recording.finish()
        session = recording.wait()
    assert (session.finish_reason, session.notes[0].text) == ("completed", "caf?")


def test_a_replay_refuses_what_only_a_rig_can_do_and_goes_on(fly_session, tmp_path):
    def meddle(run):
        for call in (run.pause, run.unpause, run.skip, run.redo, run.finish):
            with pytest.raises(RunError, match="A replay plays what was stored"):
                call()

    replayed = rigctl.replay(fly_session, tmp_path / "r.zarr", on_progress=meddle)
    assert replayed.results == fly_session.results


def test_each_thread_waits_for_its_own_time(fly_rig):
    with rigctl.connect(fly_rig, sim=True, speed=10) as rig:
        other = threading.Timer(0.05, rig.wait, [0.1])
        other.start()
        before = rig.rings["control"].head
        rig.wait(5)
        assert rig.rings["control"].head - before >= 5000
        other.join()


def test_a_stop_is_confirmed_while_the_rig_waits_for_its_trigger(tmp_path):
    rig = rigctl.load_rig(
        FLY / "rig.toml", {"daq.start_trigger": "PFI0", "simulation.start_trigger_after_s": 60}
    )
    with rigctl.connect(rig, sim=True) as connected:
        recording = connected.start_recording(tmp_path / "s.zarr")
        until(lambda: recording.condition == "waiting for the start trigger")
        connected.stop()
        assert recording.wait().finish_reason == "aborted"


def test_of_threads_that_start_at_once_one_records_and_the_others_are_refused(fly_rig, tmp_path):
    with rigctl.connect(fly_rig, sim=True, speed="max", seed=np.int64(1)) as rig:
        with ThreadPoolExecutor(4) as pool:
            tries = [pool.submit(rig.start_recording, tmp_path / f"{k}.zarr") for k in range(4)]
        (recording,) = (each.result() for each in tries if not each.exception())
        assert sum("already recording" in str(each.exception()) for each in tries) == 3
        with pytest.raises(InputError, match="must take one argument"):
            recording.wait(lambda: None)
        with pytest.raises(ZeroDivisionError):
            recording.wait(lambda run: 1 / 0)
    assert list(tmp_path.iterdir()) == [recording.path]
    assert "callback failed. ZeroDivisionError" in recording.end.message
