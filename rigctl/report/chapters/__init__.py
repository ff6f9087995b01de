"""The parts of a report. Each module here has an `ORDER`, a `TITLE`, and any of these:

- `items(session)`: what it shows of one session, which may be nothing.
- `digest(session)`: the little that pooling needs of one session, as `Results`, or None.
- `pooled(digests, settings)`: what it shows of all sessions together, even if there is only one.
  `digests` holds a `Digest` for each session that gave one. Its arrays are read from disk each
  time that they are asked for.

A chapter that raises is named in the report, which keeps what it had given and goes on.
"""

import pkgutil
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from rigctl.model.results import Results
from rigctl.model.subject import Subject


@dataclass(frozen=True)
class Digest:
    session: str
    subject: Subject
    results: Results


def chapters() -> list[ModuleType]:
    found = (import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__))
    return sorted(found, key=lambda module: module.ORDER)
