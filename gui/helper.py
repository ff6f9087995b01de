"""A process that computes for the window, which a busy thread of its own would slow down."""

from collections.abc import Callable
from typing import Any

from rigctl.engine.link import Supervisor, serve
from rigctl.errors import RunError, explain


class Helper:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def on_call(self, work: Callable[..., Any], args: tuple[Any, ...], reports: bool) -> Any:
        try:
            return work(*args, on_progress=self._report) if reports else work(*args)
        except Exception as error:  # a lab's protocol may raise anything
            raise RunError(explain(error)) from None

    def run(self) -> None:
        while not self._supervisor.gone:
            self._supervisor.obey(self, 1)

    def _report(self, *progress: Any) -> None:
        self._supervisor.tell("progress", *progress)


if __name__ == "__main__":
    serve(lambda supervisor: Helper(supervisor).run())
