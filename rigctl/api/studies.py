"""Studies: folders of sessions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rigctl.config.files import PathLike, load_protocol
from rigctl.model.protocol import Protocol

if TYPE_CHECKING:
    from rigctl.study.coverage import Study


def open_study(folder: PathLike, *, protocols: Sequence[PathLike | Protocol] = ()) -> Study:
    """What the sessions under a folder cover. `protocols` are what every animal or cell is due."""
    from rigctl.study.coverage import Study

    return Study(Path(folder), [load_protocol(protocol) for protocol in protocols])
