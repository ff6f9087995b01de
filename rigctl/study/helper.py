"""A process that takes some of a report's sessions."""

from rigctl.engine.link import Supervisor, serve

from .runners import attempt
from .work import Task


class _Helper:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def on_ready(self) -> None:
        """Answers once the libraries have loaded."""

    def on_attempt(self, task: Task) -> bytes | str:
        return attempt(task, self._leave_if_unwanted)

    def _leave_if_unwanted(self, what: str, share: float) -> None:
        self._supervisor.obey(self)
        if self._supervisor.gone:
            raise SystemExit


def _work(supervisor: Supervisor) -> None:
    while not supervisor.gone:
        supervisor.obey(_Helper(supervisor), 1)


if __name__ == "__main__":
    serve(_work)
