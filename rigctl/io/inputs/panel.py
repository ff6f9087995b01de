"""An odor panel, from a table with a row for each odor, mixture or morph series."""

import math
import re
from difflib import get_close_matches
from typing import Any

from rigctl.config.files import validate
from rigctl.errors import InputError
from rigctl.io.readers.concentrations import PPM_PER_UNIT, names_a_unit, words
from rigctl.io.readers.data_frames import read_frame
from rigctl.model.panel import Panel, Stimulus

MAX_ROWS, MAX_STEPS = 5000, 20
_ODOR = ("odor", "odour", "odorant", "odourant", "odor_name", "odour_name")
_NUMBERS = ("dilution", "ppm", "share", "steps", "headspace_ppm")
_COLUMNS = dict.fromkeys(_ODOR, "odor") | {key: key for key in (*_NUMBERS, "mixed_with")}
_COLUMNS |= dict.fromkeys(("class", "chemical_class", "functional_group"), "chemical_class")
_COLUMNS |= dict.fromkeys(PPM_PER_UNIT, "ppm")
_COLUMNS |= {f"headspace_{unit}": "headspace_ppm" for unit in PPM_PER_UNIT}
_DOSE = re.compile(
    r"conc|dilut|ppm|ratio$|(^|_)(dos(e|es|age|is)|amount|strength|level|intensity)"
    r"|(^|_)(dil|diln|[vw]_?v)($|_)"
)
# Columns that describe the chemical, and have a unit though they give no dose.
_PROPERTY = re.compile(r"purity|weight|(^|_)(mw|vp)($|_)|mass|pressure|density|log_?p|solubility")
_BLANK_CLASSES = ("blank", "solvent")


def read_panel(path: str, sheet: str | None = None) -> Panel:
    """Rows without a concentration are left without one. Unknown columns are the user's own."""
    frame = read_frame(path, sheet=sheet)
    if len(frame) > MAX_ROWS:
        raise InputError(f"{path} has {len(frame):,} rows, but a panel may have {MAX_ROWS:,}.")
    columns = _columns(path, list(frame.columns))
    if not columns.keys() & {"dilution", "ppm"}:
        _refuse_unnamed_dose(path, frame, columns)
    stimuli: list[Stimulus] = []
    ends: list[Stimulus] = []
    blanks = set()
    for number, cells in enumerate(frame.itertuples(index=False), 1):
        given = {key: cells[k] for key, k in columns.items() if not _is_empty(cells[k])}
        place = f"{path}: entry {number}" + (f" ({given['odor']})" if "odor" in given else "")
        if any(
            h == "" and not _is_empty(c) for h, c in zip(frame.columns[1:], cells[1:], strict=True)
        ):
            raise InputError(
                f"{place} has a cell with no header. Put quotes round a name with commas."
            )
        row = {
            key: _value(place, key, cell, str(frame.columns[columns[key]]))
            for key, cell in given.items()
        }
        if row.get("chemical_class", "").casefold() in _BLANK_CLASSES and "odor" in row:
            blanks.add(row["odor"])
        elif "steps" in row:
            mixtures, pure = _morph(place, row)
            stimuli += mixtures
            ends += pure
        elif row:
            stimuli.append(validate(Stimulus, row, place))
    if len(blanks) > 1:
        raise InputError(f"{path}: {' and '.join(sorted(blanks))} are blanks. Keep one.")
    if not stimuli:
        raise InputError(f"{path} lists no odor.")
    return Panel(stimuli, next(iter(blanks), None), ends)


def stimuli_of(path: str, frame: Any) -> list[Stimulus | None]:
    """For a table of trials, which may hold anything. None for a row that names no stimulus."""
    keys = [
        key if (key := column_key(header)) in Stimulus.model_fields else None for header in frame
    ]
    found: list[Stimulus | None] = []
    for cells in frame.itertuples(index=False):
        try:
            row = {
                key: _value(path, key, cell, header)
                for key, cell, header in zip(keys, cells, frame, strict=True)
                if key and not _is_empty(cell)
            }
            found.append(validate(Stimulus, row, path))
        except (InputError, TypeError):  # a cell of an NWB table may be an array
            found.append(None)
    return found


def column_key(header: str) -> str | None:
    return _COLUMNS.get(_plain(header))


def _plain(header: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", header.casefold()))


def _columns(path: str, headers: list[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for k, header in enumerate(headers):
        if key := _COLUMNS.get(name := _plain(header)):
            if found.setdefault(key, k) != k:
                raise InputError(f'{path}: "{headers[found[key]]}" and "{header}" both give {key}.')
            if "%" in header and key not in ("dilution", "share"):
                raise InputError(f'{path}: "{header}" cannot be in percent. Name it "dilution".')
        elif name.startswith("note"):
            continue
        elif _DOSE.search(name) or (names_a_unit(header) and not _PROPERTY.search(name)):
            raise InputError(
                f'{path}: "{header}" could mean several things. Name it "dilution" (a share of the '
                'flow), "ppm", "ppb" or "share" (of a mixture), or "note" if it is only for you.'
            )
        elif near := get_close_matches(name, _COLUMNS, n=1, cutoff=0.8):
            raise InputError(f'{path}: there is no column "{header}". Did you mean "{near[0]}"?')
    if "odor" not in found:
        raise InputError(
            f'{path} needs a column headed "odor". Its headers are: {", ".join(headers)[:200]}.'
        )
    return found


def _refuse_unnamed_dose(path: str, frame: Any, columns: dict[str, int]) -> None:
    """Refuse a column of small fractions in a panel without doses: it is likely the dose."""
    for k, header in enumerate(frame.columns):
        name, cells = _plain(header), frame.iloc[:, k].dropna()
        is_explained = k in columns.values() or name.startswith("note") or _PROPERTY.search(name)
        is_fractions = len(cells) and cells.dtype.kind == "f" and cells.between(0, 0.5).all()
        if is_fractions and cells.any() and not is_explained:
            raise InputError(
                f'{path}: "{header}" looks like a dose. Name it "dilution", or "note" if it is '
                "only for you."
            )


def _is_empty(cell: Any) -> bool:
    return cell in ("", "-", "NA", "N/A", "n/a") if isinstance(cell, str) else math.isnan(cell)


def _value(place: str, key: str, cell: Any, header: str) -> Any:
    if key not in _NUMBERS:
        if not re.search(r"[^\W_]", str(cell)):
            raise InputError(f'{place}: "{cell}" is no name.')
        return " ".join(cell.split()) if isinstance(cell, str) else f"{cell:.15g}"
    if not isinstance(cell, str):
        return cell / 100 if "%" in header else cell * PPM_PER_UNIT.get(words(header)[-1], 1)
    percent = re.fullmatch(r"(\d*[.,]?\d+)\s*%", cell)
    if percent and key in ("dilution", "share"):
        return float(percent[1].replace(",", ".")) / 100
    raise InputError(f'{place}: {key} must be one number, not "{cell}". Give each value a row.')


def _morph(place: str, row: dict[str, Any]) -> tuple[list[Stimulus], list[Stimulus]]:
    """The mixtures of a series, and the two odors at its ends."""
    steps = row.pop("steps")
    if "mixed_with" not in row or "share" in row or steps not in range(2, MAX_STEPS + 1):
        raise InputError(
            f"{place}: a morph series needs mixed_with, no share, and 2 to {MAX_STEPS} steps."
        )
    shares = [k / steps for k in range(1, int(steps))]
    mixtures = [validate(Stimulus, row | {"share": share}, place) for share in shares]
    first = mixtures[0]
    ends = [Stimulus(odor=odor, dilution=first.dilution, ppm=first.ppm) for odor in first.shares]
    return mixtures, ends
