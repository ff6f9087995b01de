"""A recording that is under way, as its user sees and steers it."""

import inspect
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from pydantic import Field

from rigctl.core.arguments import checked
from rigctl.core.interrupts import uninterrupted
from rigctl.core.logs import explain_and_log
from rigctl.devices.wire import parse_speed
from rigctl.engine import messages
from rigctl.engine.rings import Rings
from rigctl.errors import InputError, RunError, UnsafeError, combined
from rigctl.model.alarms import Alarm
from rigctl.model.delivery_record import DeliveryRecord
from rigctl.model.events import End, FinishReason, TrialRecord
from rigctl.model.results import Results
from rigctl.storage.session import Session

from .coordinator import RunCoordinator

_LONGEST_NOTE = 10_000
_PATIENCE_AFTER_CTRL_C_S = 5


class Run:
    """A recording, a protocol or a replay that has been started.

    Its properties follow the recording. Its methods return at once, except `wait` and `join`.

    Attributes
    ----------
    expected_s : float or None
        How long it should last, in seconds. None if it lasts until `finish`.
    n_planned : int
        The protocol's trials, or 0 without a protocol.
    paused : bool
        Whether `pause` is in force.

    Examples
    --------
    >>> run = rig.start("white-noise.toml", "cell.zarr")
    >>> run.note("The electrode was moved.")
    >>> session = run.wait()
    """

    def __init__(
        self, coordinator: RunCoordinator, expected_s: float | None = None, n_planned: int = 0
    ) -> None:
        self._coordinator = coordinator
        self.expected_s, self.n_planned = expected_s, n_planned
        self.paused = False
        if job := coordinator.job:
            self.n_planned = job.plan.n_trials
            share_left = 1 - self.n_settled / self.n_planned
            self.expected_s = job.plan.duration_s * max(share_left, 0.01)

    def __repr__(self) -> str:
        state = self.end.reason.value if self.end else "under way"
        return f"<Run {self.path}: {state}, {self.n_settled} of {self.n_planned} trials>"

    @property
    def path(self) -> Path:
        """The session's folder. It follows a rename."""
        return self._coordinator.path

    @property
    def trials(self) -> list[TrialRecord]:
        """The trials of this run that have ended."""
        return self._coordinator.trials

    @property
    def condition(self) -> str | None:
        """The condition of the trial under way."""
        return self._coordinator.condition

    @property
    def results(self) -> Results:
        """What the online analysis has found so far."""
        return self._coordinator.results

    @property
    def alarms(self) -> list[Alarm]:
        """Every alarm since the run before this one, the oldest first."""
        return self._coordinator.alarms

    @property
    def deliveries(self) -> list[DeliveryRecord]:
        """The requested and delivered odor of the latest trials."""
        dispatcher = self._coordinator.dispatcher
        return list(dispatcher.deliveries) if dispatcher else []

    @property
    def end(self) -> End | None:
        """Why the recording ended, once it has."""
        return self._coordinator.end

    @property
    def done(self) -> bool:
        """Whether it has ended, and is stored and analysed."""
        return self._coordinator.done.is_set()

    @property
    def elapsed_s(self) -> float:
        """The seconds that have been recorded."""
        if self.end:
            return self.end.time_s
        return self.rings.recorded_s() if self._coordinator.has_begun else 0.0

    @property
    def progress(self) -> float:
        """From 0 to 1, by the expected duration."""
        if self.done and self.end and self.end.reason == FinishReason.COMPLETED:
            return 1.0
        return min(self.elapsed_s / self.expected_s, 0.99) if self.expected_s else 0.0

    @property
    def n_settled(self) -> int:
        """The planned trials that will get no further try."""
        dispatcher = self._coordinator.dispatcher
        return len(dispatcher.schedule.settled) if dispatcher else len(self.trials)

    @property
    def rings(self) -> Rings:
        """The shared memory that holds the last seconds of every stream."""
        return self._coordinator.workers.rings

    @checked
    def set_speed(self, speed: Annotated[float, Field(allow_inf_nan=True)] | str) -> None:
        """Change the speed of a replay.

        Parameters
        ----------
        speed : float or "max"
            In times real time, from 0.01 up.
        """
        if not (playback := self._coordinator.workers.playback):
            raise RunError("Only a replay can change its speed.")
        playback.send(messages.SetSpeed(parse_speed(speed)))

    def stop(self) -> None:
        """Make the rig safe now, and keep what was recorded."""
        self._coordinator.stop(FinishReason.ABORTED, messages.STOPPED_BY_USER)

    def finish(self) -> None:
        """End a recording without a protocol, and leave the outputs as they are."""
        if self._coordinator.job:
            raise RunError("A protocol ends by itself, or with `stop`.")
        self._to_acquisition(messages.Finish())

    def pause(self) -> None:
        """Let the trial under way end, and start no other. The recording goes on."""
        self._to_acquisition(messages.SetPaused(True))
        self.paused = not self.end

    def unpause(self) -> None:
        """Go on with the trials after `pause`."""
        self._to_acquisition(messages.SetPaused(False))
        self.paused = False

    def skip(self) -> None:
        """End the trial under way, and leave it out."""
        self._refuse_replay()
        self._coordinator.post(messages.CutTrial("skipped"))

    def redo(self) -> None:
        """Start the trial under way again or, between trials, repeat the last one."""
        self._refuse_replay()
        self._coordinator.post(messages.CutTrial("redone"))

    @checked
    def note(self, text: str) -> None:
        """Store a note at the present time.

        Parameters
        ----------
        text : str
            Up to 10,000 characters.
        """
        if self.end:
            raise RunError("The recording has ended, so the note was not stored.")
        if len(text) > _LONGEST_NOTE:
            raise InputError(f"A note may have {_LONGEST_NOTE:,} characters. Split this one.")
        self._to_acquisition(messages.RecordNote(text))

    def give_up_analysis(self) -> None:
        """End the live analysis now. The recording goes on, and `analyze` makes the results."""
        self._coordinator.post(messages.GiveUpAnalysis())

    @checked
    def wait(self, on_progress: Callable[..., object] | None = None) -> Session:
        """Wait until the run is stored and analysed.

        Ctrl-C stops the run, and is raised again once the rig is safe and the data stored.

        Parameters
        ----------
        on_progress : callable, optional
            Called with this run ten times a second, and once more at the end. An error in it
            stops the run.

        Returns
        -------
        Session

        Raises
        ------
        RunError
            If it ended in a fault. It is an `UnsafeError` if the rig could not be made safe.
        """
        coordinator = self._coordinator
        if on_progress and not _takes_one_argument(on_progress):
            raise InputError("wait: on_progress must take one argument, the run.")
        try:
            while not coordinator.done.wait(0.1):
                if on_progress:
                    on_progress(self)
        except BaseException as error:
            self._stop_after(error)
            if coordinator.unsafe:
                raise self._failure() from error
            raise
        if on_progress:
            on_progress(self)
        assert self.end
        if self.end.reason in (FinishReason.FAULT, FinishReason.INTERRUPTED):
            raise self._failure()
        is_there = self.path.resolve() == coordinator.absolute_path
        return Session(self.path if is_there else coordinator.absolute_path)

    def join(self) -> None:
        """Like `wait`, but it gives nothing and raises nothing, however the run ended."""
        self._coordinator.done.wait()

    def _stop_after(self, error: BaseException) -> None:
        with uninterrupted():
            if isinstance(error, SystemExit):
                self._coordinator.stop(FinishReason.INTERRUPTED, messages.PROGRAM_ENDED)
            elif isinstance(error, Exception):
                message = f"The program's progress callback failed. {explain_and_log(error)}"
                self._coordinator.stop(FinishReason.ABORTED, message)
            else:
                self.stop()
            # An impatient user should not wait for a backlog that `analyze` can work off.
            timer = threading.Timer(_PATIENCE_AFTER_CTRL_C_S, self.give_up_analysis)
            timer.daemon = True
            timer.start()
            self.join()
            timer.cancel()

    def _refuse_replay(self) -> None:
        if self._coordinator.workers.playback:
            raise RunError("A replay plays what was stored. It can only stop, or change its speed.")

    def _to_acquisition(self, message: messages.ToAcquisition) -> None:
        self._refuse_replay()
        acquisition = self._coordinator.workers.acquisition
        if acquisition and not self.end:
            acquisition.send(message)

    def _failure(self) -> RunError:
        assert self.end
        unsafe = self._coordinator.unsafe
        text = f"{combined(self.end.message, unsafe)}\nWhat was recorded is in {self.path}."
        return UnsafeError(text) if unsafe else RunError(text)


def _takes_one_argument(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    except ValueError:  # some built-in functions have no signature
        pass
    return True
