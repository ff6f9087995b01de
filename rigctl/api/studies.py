"""Studies: folders of sessions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rigctl.config.files import PathLike, load_protocol
from rigctl.model.protocol import Protocol

if TYPE_CHECKING:
    from rigctl.study.coverage import StudyCoverage


def open_study(folder: PathLike, *, protocols: Sequence[PathLike | Protocol] = ()) -> StudyCoverage:
    """Find what the sessions under a folder cover, and what they still lack.

    Parameters
    ----------
    folder : path
    protocols : sequence of path or Protocol
        What every animal or cell is due. Default: the protocols that each has begun.

    Returns
    -------
    StudyCoverage
        With the tables `sessions` and `coverage`, and `write_missing`.
    """
    from rigctl.study.coverage import StudyCoverage

    return StudyCoverage(Path(folder), [load_protocol(protocol) for protocol in protocols])
