"""Answers acquisition's requests for a trial, and takes in how each one went."""

from collections import deque
from collections.abc import Callable
from pathlib import Path

from rigctl.delivery.courier import Courier
from rigctl.delivery.program import Measurement
from rigctl.model.events import Puff, TrialRecord
from rigctl.model.proof import Proof
from rigctl.model.results import counted
from rigctl.storage.proofs import store_proof

from .referee import Referee
from .schedule import Schedule

_PROOFS_KEPT = 50


class Dispatcher:
    def __init__(
        self,
        path: Path,
        schedule: Schedule,
        courier: Courier,
        referee: Referee | None,
        tell: Callable[..., None],
    ) -> None:
        self.schedule, self.referee = schedule, referee
        self._path, self._courier, self._tell = path, courier, tell
        self.proofs: deque[Proof] = deque(maxlen=_PROOFS_KEPT)

    def answer(self, n_trials: int) -> None:
        schedule, courier, referee = self.schedule, self._courier, self.referee
        if courier.puffing or (schedule.waiting and (referee or courier.learning)):
            self._tell("program", None)
        elif referee and not referee.has_ruled(n_trials):
            pass  # the ruling brings us back here
        elif schedule.has_next() and (puff := courier.puff()):
            self._tell("program", puff)
        elif program := schedule.next():
            self._tell("program", courier.prepare(program))
        elif schedule.waiting:
            self._tell("program", None)
        elif n := schedule.given_up:
            self._tell("finish", f"{counted(n, 'planned trial')} stayed bad; --resume tries again.")
        else:
            self._tell("finish")
        self._pass_on_alarms()

    def take_trial(self, record: TrialRecord, measured: Measurement | None) -> None:
        self.schedule.record(record)
        if measured:
            self.proofs.append(self._courier.take_trial(record, measured))
            store_proof(self._path, self.proofs[-1])
            self._pass_on_alarms()

    def take_puff(self, puff: Puff, measured: Measurement) -> None:
        self._courier.take_puff(puff, measured)
        self._pass_on_alarms()

    def take_back(self, planned: int | None) -> None:
        """A program that was handed out, but will not play."""
        if planned is not None:
            self.schedule.take_back(planned) if planned >= 0 else self._courier.drop_puff()

    def _pass_on_alarms(self) -> None:
        while self._courier.alarms:
            self._tell("notice", self._courier.alarms.pop(0))
