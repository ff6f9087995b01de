"""What is always in sight: the buttons that steer a run, its progress, the alarms, and STOP."""

import time

from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QApplication, QProgressBar, QPushButton, QSizePolicy, QWidget

from rigctl.engine.supervisor.run import Run

from ..state.app_state import AppState
from ..widgets.basic import Label, Line, boxed, button, clock, column, enable, row, tip
from ..widgets.theme import ERROR, ORANGE, PINK, RED, YELLOW

_BEEP_S = 3
_ALARM_LETTERS = 420


class RunBar(QWidget):
    def __init__(self, app_state: AppState) -> None:
        super().__init__()
        self._app_state = app_state
        self.banner, self.what = Label(wrap=False), Line()
        self.odor = Label(style=f"color: {ORANGE}; font: bold", wrap=False)
        self.link = button("Connect...", self._toggle_connection)
        self.start = button(
            "Start", app_state.start, "Run the protocol as its form shows it.", "F5"
        )
        self.pause = button("Pause", self._pause, "After this trial. The recording goes on.", "F6")
        self.skip = button("Skip", self._skip, "End this trial, and leave it out.", "F7")
        self.redo = button("Redo", self._redo, "Start this trial again, or repeat the last.", "F8")
        self.pause.setMinimumWidth(self.fontMetrics().horizontalAdvance("Continue (F6)") + 20)
        self.progress = QProgressBar()
        self.progress.setRange(0, 1000)
        self.stop = QPushButton("STOP\n(Esc)")
        self.stop.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Expanding)
        self.stop.setMinimumWidth(130)
        self.stop.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.stop.setStyleSheet(f"background: {RED}; color: white; font: bold 13pt")
        self.stop.pressed.connect(app_state.stop)
        steering = self.start, self.pause, self.skip, self.redo
        left = column(
            row(self.banner, self.what, self.odor, self.link, grow=self.what),
            row(*steering, self.progress, grow=self.progress),
        )

        self.alarm, self.problem = Label(), Label(style=f"color: {ERROR}; font: bold")
        self.acknowledge = button("Acknowledge", app_state.messages.alarms.clear, key="F12")
        self._alarm = boxed(row(self.alarm, self.acknowledge, grow=self.alarm))
        dismiss = button("Dismiss", lambda: app_state.messages.complain(""))
        self._problem = boxed(row(self.problem, dismiss, grow=self.problem))
        self.setLayout(
            layout := column(row(left, self.stop, grow=left), self._alarm, self._problem)
        )
        layout.setContentsMargins(6, 4, 6, 2)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self._beeped_at = 0.0

    def refresh(self) -> None:
        app_state, engine, run = self._app_state, self._app_state.rig.engine, self._steered
        self._show_banner()
        names = [engine.rig.name if engine else "Not connected"]
        if engine:
            draft, who = app_state.draft, (app_state.subject.get(key) for key in ("id", "cell"))
            names.append(
                draft.path.name + (" (changed)" if app_state.unsaved else "")
                if draft
                else "no protocol"
            )
            names.append(", ".join(map(str, filter(None, who))) or "no subject id")
        vials = engine.rig.vials if engine else ()
        opened = [name for name in vials if app_state.rig.readings.get(f"vials.{name}.command")]
        self.odor.setText(f"Vial open: {' + '.join(opened)[:40]}" if opened else "")
        self.what.setText("   |   ".join(names))
        if engine is None:
            self.link.setText("Connect...")
        else:
            self.link.setText("Reconnect" if engine.fault else "Disconnect")
        enable(not (app_state.recording or app_state.tasks.rig.doing), self.link)
        enable(app_state.ready and app_state.draft, self.start)
        enable(run, self.pause, self.skip, self.redo)
        self.pause.setText("Continue (F6)" if run and run.paused else "Pause (F6)")
        status, share = self._status()
        # A zero-width space keeps Qt from reading "%p" in a condition's name as a placeholder.
        self.progress.setFormat(status.replace("%", "%\u200b"))
        self.progress.setValue(round(1000 * share))
        self._show_alarms()
        self.problem.setText(_brief(app_state.messages.problem))
        self._problem.setVisible(bool(app_state.messages.problem))

    @property
    def _steered(self) -> Run | None:
        run = self._app_state.run
        return run if run and run.n_planned and not run.end else None

    def _show_banner(self) -> None:
        app_state, text, colour = self._app_state, "", ORANGE
        if app_state.view.replay:
            text, colour = "REPLAY: this is recorded data", PINK
        elif app_state.rig.engine and app_state.rig.engine.simulated:
            text = "SIMULATED: no hardware, no animal"
        if text != self.banner.text():
            self.banner.setStyleSheet(
                f"background: {colour}; color: black; font: bold; padding: 3px"
            )
        self.banner.say(text)

    def _status(self) -> tuple[str, float]:
        app_state, run = self._app_state, self._app_state.run
        if replay := app_state.view.replay:
            length_s = max(replay.source.duration_s, 1e-9)
            return (
                f"Replaying, {clock(replay.elapsed_s)} of {clock(length_s)}",
                replay.elapsed_s / length_s,
            )
        if app_state.tasks.rig.doing or not app_state.rig.engine:
            return app_state.tasks.rig.doing, 0
        if run and run.end and not run.done:
            return "Finishing the analysis...", run.progress
        check = (
            f"CHECK: {'; '.join(app_state.rig.unhealthy.values())}"
            if app_state.rig.unhealthy
            else ""
        )
        if run and not run.end:
            parts, share = [f"Recording, {clock(run.elapsed_s)}"], 0.0
            if run.n_planned:
                left_s = _time_left_s(run, app_state.n_settled_before)
                share = run.elapsed_s / max(run.elapsed_s + left_s, 1e-9)
                parts += [f"{run.n_settled} of {run.n_planned} trials", f"{clock(left_s)} left"]
            if run.paused:
                parts.append("pausing after this trial" if run.condition else "PAUSED")
            # A protocol's trials have verdicts instead.
            return "   |   ".join(
                filter(None, [*parts, run.condition, check * (not run.n_planned)])
            ), share
        if app_state.rig.engine.fault:
            return "FAULT: the rig has stopped. Mend the cause, and press Reconnect.", 0
        return "   |   ".join(filter(None, ["Streaming, not recording", check])), 0

    def _show_alarms(self) -> None:
        alarms, now = self._app_state.messages.alarms, time.monotonic()
        self._alarm.setVisible(bool(alarms))
        enable(alarms, self.acknowledge)
        if not alarms:
            self._beeped_at = 0
            return
        more = f"  (and {len(alarms) - 1} before it, in the Run panel)" if len(alarms) > 1 else ""
        self.alarm.setText(f"ALARM: {_brief(alarms[-1])}{more}")
        self.alarm.setToolTip(tip(alarms[-1]))
        back, front = (RED, "white") if int(now * 1.5) % 2 else (YELLOW, "black")
        style = f"background: {back}; color: {front}; font: bold 11pt; padding: 5px"
        if style != self.alarm.styleSheet():
            self.alarm.setStyleSheet(style)
        if now - self._beeped_at > _BEEP_S:
            self._beeped_at = now
            QApplication.beep()
            QApplication.alert(self.window())

    def _toggle_connection(self) -> None:
        app_state = self._app_state
        if (engine := app_state.rig.engine) and engine.fault:
            app_state.rig.reconnect()
        else:
            app_state.wanted.emit("Start")

    def _pause(self) -> None:
        if run := self._steered:
            run.unpause() if run.paused else run.pause()

    def _skip(self) -> None:
        if run := self._steered:
            run.skip()

    def _redo(self) -> None:
        if run := self._steered:
            run.redo()


def _time_left_s(run: Run, settled_before: int) -> float:
    """By the trials that are left, so that pauses, redos and early ends do not mislead."""
    each_s = (run.expected_s or 0) / max(run.n_planned - settled_before, 1)
    into_s = run.elapsed_s - (run.trials[-1].stop_s if run.trials else 0) if run.condition else 0
    return max(each_s * (run.n_planned - run.n_settled) - min(into_s, each_s), 0)


def _brief(text: str) -> str:
    """Shorten a message, so that it cannot push the panels off the screen."""
    short = "\n".join(text.splitlines()[:4])[:_ALARM_LETTERS]
    return short + (" ..." if len(short) < len(text.rstrip()) else "")
