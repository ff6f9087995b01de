"""What a chapter gives to a report."""

from dataclasses import dataclass
from typing import Any

import pandas
from matplotlib.figure import Figure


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


Item = Plot | Table | Finding | Missing | Failure
