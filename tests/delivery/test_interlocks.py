"""Any mix of commands, faults and stops, with the rows that played checked by brute force."""

from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

import rigctl
from rigctl import Phase, Trial
from rigctl.config.layout import Layout
from rigctl.delivery.compile.program import compile_trial
from rigctl.engine.acquisition.sequencer import Sequencer
from rigctl.errors import InterlockError

GAP, LONGEST, LEAD = 300, 700, 250
VIALS = ["hexanal", "benzaldehyde"]
SWITCHES = ["vials.hexanal.valve", "vials.benzaldehyde.valve", "final_valve.valve", "light"]
RIG = rigctl.load_rig(
    Path(__file__).parents[2] / "examples/rigs/alicat.toml",
    {"vial_gap_s": GAP / 1000} | {f"{key}.max_on_s": LONGEST / 1000 for key in SWITCHES},
)
LAYOUT = Layout(RIG)
AIR, ODOR = LAYOUT.flows["air"], LAYOUT.flows["odor"]
COLUMNS = [LAYOUT.vials[name] for name in VIALS]
PHASES = st.builds(
    Phase,
    st.just("p"),
    st.sampled_from([0.01, 0.2, 0.45]),
    odor=st.sampled_from([None, *VIALS]),
    final_valve=st.booleans(),
    camera=st.booleans(),
    until=st.sampled_from([None, None, "exhalation"]),
)


class Rig(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.sequencer = Sequencer(RIG, LAYOUT)
        self.measured = {"air": 950, "odor": 50}
        self.played, self.flowing = [LAYOUT.idle[None]], [True]

    @rule(column=st.sampled_from([*COLUMNS, LAYOUT.final_valve, LAYOUT.camera]), on=st.booleans())
    def switch(self, column, on):
        self.set_by_hand(column, on)

    @rule(
        column=st.sampled_from([AIR, ODOR]),
        sccm=st.sampled_from([-1, 0, 0.5, 50, 950, 2000, np.nan]),
    )
    def set_by_hand(self, column, sccm):
        row = self.sequencer.manual.copy()
        row[column] = sccm
        with suppress(InterlockError):
            self.sequencer.set_manual(row, self.measured)

    @rule(phases=st.lists(PHASES, min_size=1, max_size=4))
    def queue_an_unchecked_trial(self, phases):
        self.sequencer.upcoming = compile_trial(Trial("x", phases), 0, RIG, LAYOUT)

    @rule(sccm=st.sampled_from([None, 0, 50, 50]))
    def the_flow_reads(self, sccm):
        self.measured["odor"] = sccm

    @rule()
    def sniff(self):
        if self.sequencer.gated:
            with self.faults_stop():
                self.sequencer.open_gate()

    @rule()
    def skip(self):
        if trial := self.sequencer.current:
            self.sequencer.cut(trial, "skipped")

    @rule(paused=st.booleans())
    def pause(self, paused):
        self.sequencer.paused = paused

    @rule()
    def stop(self):
        self.sequencer.drop_queue()
        del self.flowing[self.sequencer.played + 1 :]
        self.sequencer.manual = LAYOUT.idle.copy()

    @rule(blocks=st.integers(1, 12), size=st.sampled_from([1, 30, 100]))
    def run(self, blocks, size):
        for _ in range(blocks):
            with self.faults_stop():
                rows = self.sequencer.render(LEAD - len(self.sequencer.queue), self.measured)
                self.flowing += [self.measured["odor"] == 50] * len(rows)
                self.played.append(self.sequencer.play(size).copy())

    @contextmanager
    def faults_stop(self):
        try:
            yield
        except InterlockError:
            self.stop()

    def teardown(self):
        rows = np.concatenate(self.played)
        is_open = rows[:, COLUMNS] > 0
        any_open = is_open.any(axis=1)
        assert ((rows[:, :2] >= 0) & (rows[:, :2] <= [1000, 100])).all()
        assert (is_open.sum(axis=1) <= 1).all()
        assert (rows[any_open, :2] >= [10, 1]).all()
        assert (rows[:, LAYOUT.valves["bypass.odor"]] == any_open).all()
        for vial in (0, 1):
            for tick in np.flatnonzero(np.diff(is_open[:, vial].astype(int)) == 1) + 1:
                assert self.flowing[tick]
                assert not is_open[max(tick - GAP, 0) : tick, 1 - vial].any()
        for column in (*COLUMNS, LAYOUT.final_valve, LAYOUT.valves["light"]):
            edges = np.flatnonzero(np.diff(rows[:, column], prepend=0, append=0))
            assert (np.diff(edges)[::2] <= LONGEST).all()


TestInterlocksHold = Rig.TestCase
TestInterlocksHold.settings = settings(max_examples=150, stateful_step_count=40)
