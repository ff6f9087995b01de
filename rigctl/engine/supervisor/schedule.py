"""Which planned trial goes next: in order, with bad and redone trials put back in front."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence

from rigctl.delivery.compile.program import Program
from rigctl.model.events import TrialRecord


class Schedule:
    def __init__(
        self,
        programs: Iterator[Program],
        conditions: Sequence[str],
        max_replacements: int,
        earlier: Sequence[TrialRecord],
    ) -> None:
        """`conditions` is by planned trial. `earlier` holds those of a session being resumed."""
        self._conditions = conditions
        self._max_replacements = max_replacements
        self._bad: Counter[int] = Counter()
        done = {trial.planned for trial in earlier if trial.status in ("completed", "skipped")}
        self.settled = set(done)
        """The planned trials that get no further try."""
        self.given_up = 0
        self.has_completed = any(trial.status == "completed" for trial in earlier)
        self.n_good = 0
        """The completed trials of this run, without blanks."""
        self.bad_in_a_row: list[TrialRecord] = []
        """A good blank does not end the row, since an empty vial gives a good blank too."""
        self._again: deque[Program] = deque()
        self._under_way: dict[int, Program] = {}
        self._latest: Program | None = None
        self._programs = (program for program in programs if program.planned not in self.settled)

    @property
    def waiting(self) -> bool:
        """Whether a trial that was handed out has yet to end."""
        return bool(self._under_way)

    @property
    def n_under_way(self) -> int:
        return len(self._under_way)

    def open_conditions(self) -> list[str]:
        return sorted({c for k, c in enumerate(self._conditions) if k not in self.settled})

    def end_condition(self, condition: str) -> None:
        self.settled.update(k for k, c in enumerate(self._conditions) if c == condition)
        self._again = deque(program for program in self._again if program.condition != condition)

    def has_next(self) -> bool:
        if not self._again and (program := next(self._programs, None)):
            self._again.append(program)
        return bool(self._again)

    def next(self) -> Program | None:
        program = self._again.popleft() if self.has_next() else None
        if program:
            self._under_way[program.planned] = program
        return program

    def record(self, trial: TrialRecord) -> None:
        self.has_completed |= trial.status == "completed"
        if trial.status == "bad":
            self.bad_in_a_row.append(trial)
        elif trial.status == "completed" and not trial.blank:
            self.n_good += 1
            self.bad_in_a_row.clear()
        self._bad[trial.planned] += trial.status == "bad"
        spent = trial.status == "bad" and self._bad[trial.planned] > self._max_replacements
        program = self._under_way.pop(trial.planned, None)
        if trial.status in ("completed", "skipped") or spent:
            self.settled.add(trial.planned)
            self._latest = program
            self.given_up += spent
        elif program:
            self._again.appendleft(program)
            self._latest = None

    def take_back(self, planned: int) -> None:
        self._again.appendleft(self._under_way.pop(planned))

    def repeat_latest(self) -> bool:
        if program := self._latest:
            self._again.appendleft(program)
            self._latest = None
        return program is not None
