import rigctl
from rigctl.errors import StorageError

from .options import SessionFolder

_MOST_LISTED = 20


def command(session: SessionFolder) -> None:
    """Read all of a session, and check it against its checksums."""
    if problems := rigctl.verify(session):
        more = [f"... and {len(problems) - _MOST_LISTED} more."] * (len(problems) > _MOST_LISTED)
        raise StorageError("\n".join(problems[:_MOST_LISTED] + more))
    print(f"{session} is intact.")
