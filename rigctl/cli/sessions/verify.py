import rigctl
from rigctl.cli.options import SessionFolder
from rigctl.errors import StorageError

_MOST_LISTED = 20


def command(session: SessionFolder) -> None:
    """Read all of a session, and check it against its checksums."""
    if problems := rigctl.verify(session):
        more = (
            [f"... and {len(problems) - _MOST_LISTED} more."]
            if len(problems) > _MOST_LISTED
            else []
        )
        raise StorageError("\n".join(problems[:_MOST_LISTED] + more))
    print(f"{session} is intact.")
