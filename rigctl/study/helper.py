"""A process that takes some of a report's sessions."""

from typing import Never

from rigctl.core.channels import SupervisorChannel, serve

from .runners import attempt
from .work import Task


def main(channel: SupervisorChannel[Task | None, Never]) -> None:
    def leave_if_unwanted(what: str, share: float) -> None:
        channel.dispatch(handle)
        if channel.is_closed:
            raise SystemExit

    def handle(task: Task | None) -> bytes | str | None:
        """The answer to None tells the supervisor that the libraries have loaded."""
        return attempt(task, leave_if_unwanted) if task else None

    while not channel.is_closed:
        channel.dispatch(handle, wait_s=1)


if __name__ == "__main__":
    serve(main)
