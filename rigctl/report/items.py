"""What a chapter gives to a report."""

from dataclasses import dataclass
from typing import Any

import pandas
from matplotlib.figure import Figure

from rigctl.model.results import Results
from rigctl.model.subject import Subject


@dataclass(frozen=True)
class Plot:
    name: str
    figure: Figure
    caption: str


@dataclass(frozen=True)
class Table:
    name: str
    rows: pandas.DataFrame


@dataclass(frozen=True)
class Finding:
    """Figures for results.json, as plain JSON under `name`, and a line of text for the page."""

    name: str
    values: Any
    text: str = ""


@dataclass(frozen=True)
class Missing:
    """Something that cannot be drawn, and what it needs."""

    text: str


@dataclass(frozen=True)
class Failure:
    """Why a chapter stopped. The report makes this itself, from the chapter's error."""

    text: str


@dataclass(frozen=True)
class Digest:
    """The little that pooling needs of one session."""

    session: str
    subject: Subject
    results: Results
    """Its arrays are read from disk each time that they are asked for."""


Item = Plot | Table | Finding | Missing | Failure
