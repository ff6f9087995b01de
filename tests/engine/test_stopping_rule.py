"""The stopping rule and the live analysis, when the analysis is late or dies."""

import queue
from types import SimpleNamespace

import pytest

import rigctl
from rigctl.engine import messages
from rigctl.engine.supervisor import stopping_rule
from rigctl.engine.supervisor.analysis_watch import MOST_RESTARTS
from rigctl.engine.supervisor.schedule import Schedule
from rigctl.model.results import Results
from support.harness import until

ENOUGH = Results({"enough": "it has converged"})


@pytest.fixture
def rule():
    schedule, sent, timeouts = Schedule(iter(()), ["a"] * 3, 0, []), [], queue.SimpleQueue()
    protocol = SimpleNamespace(enough=lambda condition, summary: summary.get("enough"))
    made = stopping_rule.StoppingRule(
        protocol,
        schedule,
        to_acquisition=sent.append,
        to_analyst=sent.append,
        on_timeout=timeouts.put,
    )
    made.schedule, made.sent, made.timeouts = schedule, sent, timeouts
    return made


def test_results_that_never_come_let_the_next_trial_go_ahead_with_an_alarm(rule, monkeypatch):
    monkeypatch.setattr(stopping_rule, "PATIENCE_S", 0.01)
    rule.ask_for_results(1)
    assert rule.time_out(rule.timeouts.get(timeout=10).n_trials)
    assert (rule.n_trials_decided, rule.sent[-1].alarm.code) == (1, "results-late")
    assert rule.schedule.open_conditions() == ["a"]


def test_a_late_answer_does_not_decide_the_next_trial(rule):
    rule.ask_for_results(1)
    rule.time_out(1)
    rule.ask_for_results(2)
    assert not rule.take_results(messages.CaughtUp(1, ENOUGH))
    assert not rule.time_out(1)
    assert rule.schedule.open_conditions() == ["a"]
    assert rule.take_results(messages.CaughtUp(2, ENOUGH))
    assert rule.sent[-1] == messages.RecordDecision("a", "it has converged")


def test_an_analysis_that_always_needs_more_data_is_not_waited_for_without_end(rule):
    for _ in range(100):
        rule.ask_for_results(1)
        if rule.take_results(messages.CaughtUp(1, None)):
            break
    idled_ticks = sum(m.n_ticks for m in rule.sent if isinstance(m, messages.AskAgainLater))
    assert (idled_ticks, rule.sent[-1].alarm.code) == (5000, "results-late")


def test_an_analysis_that_keeps_dying_is_given_up_and_costs_no_sample(fly_rig, tmp_path):
    with rigctl.connect(fly_rig, sim=True, speed="max") as rig:
        recording = rig.start_recording(tmp_path / "s.zarr")
        for _ in range(MOST_RESTARTS + 1):
            rig.wait(0.25)
            analyst = rig._workers.analyst
            analyst.kill()
            until(
                lambda old=analyst: (
                    rig._workers.analyst is not old or len(rig.alarms) > MOST_RESTARTS
                )
            )
        recording.finish()
        session = recording.wait()
    codes = [alarm.code for alarm in recording.alarms]
    assert codes == ["analysis-restarted"] * MOST_RESTARTS + ["analysis-given-up"]
    assert (session.finish_reason, session.derived.complete) == ("completed", False)
    assert session.duration_s >= 1
    assert rigctl.verify(session.path) == []
