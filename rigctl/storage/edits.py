"""Stores and reads a session's edits."""

from datetime import datetime
from pathlib import Path

from rigctl.model.edits import MOVIE, Edit

from . import nodes
from .array import StoredArray
from .drafts import drafted
from .stream import save_array


def read_edits(session: Path) -> list[Edit]:
    numbers = [int(f.name) for f in session.glob("edits/*") if f.name.isdecimal()]
    found = []
    for number in range(1 + max(numbers, default=-1)):
        about = nodes.read_node(path := session / "edits" / str(number))["attributes"]
        values = StoredArray(path / "values").read() if about["streams"] else None
        found.append(Edit(about["kind"], about["details"], values, about["when"]))
    return found


def movie_path(session: Path, number: int) -> Path:
    """Where the movie of an edit lies, with a group for each segment."""
    return session / "movies" / str(number)


def attached_movies(session: Path, edits: list[Edit]) -> dict[int, Path]:
    """By segment. A later movie replaces an earlier one."""
    return {
        segment: movie_path(session, number) / str(segment)
        for number, edit in enumerate(edits)
        if edit.kind == MOVIE
        for segment in range(edit.details["segments"])
    }


def store_edit(session: Path, number: int, edit: Edit) -> None:
    nodes.write_group(session / "edits")
    about = {
        "kind": edit.kind,
        "details": edit.details,
        "when": datetime.now().astimezone().isoformat(timespec="seconds"),
        "streams": (["values"] if edit.values is not None else []),
    }
    with drafted(session / "edits" / str(number)) as draft:
        nodes.write_group(draft, about)
        if edit.values is not None:
            save_array(draft / "values", edit.values)
