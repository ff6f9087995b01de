"""What one cell did in each noise and triangle, gathered over its sessions in common bins."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rigctl.analysis.lnp import Repeats
from rigctl.analysis.lnp.pieces import Piece
from rigctl.analysis.rates import rebin
from rigctl.core.arrays import Array
from rigctl.model.results import Results
from rigctl.model.units import LEAD_S, PSTH_HZ
from rigctl.report.items import Digest
from rigctl.storage.evidence import pack_pieces, pack_repeats, unpack_pieces, unpack_repeats
from rigctl.storage.session import Session


@dataclass
class Noise:
    pieces: list[Piece]
    tests: list[Repeats]

    @cached_property
    def mean(self) -> float:
        return float(np.hstack(self.pieces)[0].mean())

    @cached_property
    def contrast(self) -> float:
        return float(np.hstack(self.pieces)[0].std() / self.mean)


@dataclass
class Cell:
    """Concentrations are in `stimulus_unit`, from the reading in clean air."""

    name: str
    stimulus_unit: str
    n_lags: int
    noises: list[Noise] = field(default_factory=list)
    triangles: list[Repeats] = field(default_factory=list)
    drawn: set[str] = field(default_factory=set)
    """What its sessions' own chapters show."""


def digest(
    session: Session, unit: str, stimulus_unit: str
) -> tuple[dict[str, Any], dict[str, Array]]:
    """One unit's noises and triangles."""

    def reader(prefix: str) -> Any:
        return lambda key: session.derived.array(f"{prefix}_{key}")

    responses = session.results.get("responses", {})
    repeats = (
        unpack_repeats(reader(responses["units"][unit]))
        if unit in responses.get("units", ())
        else []
    )
    clean = [each.stimulus[: int(0.8 * LEAD_S * PSTH_HZ)].mean() for each in repeats]
    zero = float(np.median(clean)) if clean and stimulus_unit != "ppm" else 0.0
    triangles = [repeats[k] for k in responses.get("triangles", ())] if repeats else []
    packed = {"triangles": pack_repeats([_rebinned(r, PSTH_HZ, zero) for r in triangles])}
    main = session.results.get("lnp", {}).get(unit)
    for model in [main, *main.get("conditions", {}).values()] if main else []:
        read = reader(model["arrays"])
        if pieces := unpack_pieces(read):
            bin_hz = 1 / read("lags_s")[1]
            pieces = [
                (rebin(x, bin_hz, PSTH_HZ) - zero, rebin(y, bin_hz, PSTH_HZ)) for x, y in pieces
            ]
            tests = [_rebinned(test, bin_hz, zero) for test in unpack_repeats(read)]
            packed[f"noise {len(packed)}"] = pack_pieces(pieces) | pack_repeats(tests)
    arrays = {f"{unit}/{part}/{key}": a for part in packed for key, a in packed[part].items()}
    n_lags = max(2, int(session.settings.lnp.kernel_s * PSTH_HZ))
    return {"noises": list(packed)[1:], "stimulus_unit": stimulus_unit, "n_lags": n_lags}, arrays


def cells(digests: list[Digest]) -> list[Cell]:
    """Sessions pool if they name one animal and cell, and share a unit's name.

    If they name neither, they pool only if no two of them have the same conditions.
    """
    unnamed = [d for d in digests if d.subject.id is None and d.subject.cell is None]
    conditions = [name for d in unnamed for name in d.results.summary["conditions"]]
    apart = len(conditions) > len(set(conditions))
    groups: dict[tuple[Any, ...], list[tuple[str, Results]]] = {}
    for each in digests:
        who = each.session if apart and any(each is d for d in unnamed) else None
        for unit, about in each.results.summary["units"].items():
            key = unit, about["stimulus_unit"], about["n_lags"], each.subject.id, each.subject.cell
            groups.setdefault((*key, who), []).append((each.session, each.results))
    return [_cell(key[0], key[1], key[2], sessions) for key, sessions in groups.items()]


def _cell(unit: str, stimulus_unit: str, n_lags: int, sessions: list[tuple[str, Results]]) -> Cell:
    cell = Cell(f"{unit} in {', '.join(name for name, _ in sessions)}", stimulus_unit, n_lags)
    for _, results in sessions:

        def reader(part: str, arrays: dict[str, Array] = results.arrays) -> Any:
            return lambda key: arrays.get(f"{unit}/{part}/{key}")

        about = results.summary["units"][unit]
        cell.drawn |= set(about["drawn"])
        cell.triangles += unpack_repeats(reader("triangles"))
        for read in map(reader, about["noises"]):
            pieces = [piece for piece in unpack_pieces(read) if len(piece[0]) > n_lags]
            if pieces and (mean := np.hstack(pieces)[0].mean()) > 0:
                # Drift between trials is no part of the noise's contrast.
                levelled = [(x - x.mean() + mean, y) for x, y in pieces]
                cell.noises.append(Noise(levelled, unpack_repeats(read)))
    return cell


def _rebinned(repeats: Repeats, bin_hz: float, zero: float) -> Repeats:
    halves = np.array([rebin(half, bin_hz, PSTH_HZ) for half in repeats.halves])
    return Repeats(repeats.n, rebin(repeats.stimuli, bin_hz, PSTH_HZ) - repeats.n * zero, halves)
