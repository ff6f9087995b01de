"""A process that computes for the window, which a busy thread of its own would slow down."""

from typing import Any

from rigctl.core.channels import SupervisorChannel, serve
from rigctl.core.logs import explain_and_log
from rigctl.errors import RunError

from .messages import Call, ProgressReport


def main(channel: SupervisorChannel[Call, ProgressReport]) -> None:
    def report(what: str, share: float) -> None:
        channel.send(ProgressReport(what, share))

    def handle(call: Call) -> Any:
        options = {"on_progress": report} if call.reports_progress else {}
        try:
            return call.function(*call.args, **options)
        except Exception as error:  # a lab's protocol may raise anything
            raise RunError(explain_and_log(error)) from None

    while not channel.is_closed:
        channel.dispatch(handle, wait_s=1)


if __name__ == "__main__":
    serve(main)
