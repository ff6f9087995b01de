"""The binned data behind a unit's models, as it is stored with the complete results."""

from collections.abc import Callable, Sequence

import numpy as np

from rigctl.analysis.lnp import Repeats
from rigctl.analysis.lnp.pieces import Piece
from rigctl.core.arrays import Array

Reader = Callable[[str], Array | None]


def pack_pieces(pieces: Sequence[Piece]) -> dict[str, Array]:
    return {
        "pieces": np.hstack(pieces).T.astype(np.float32),
        "piece_bins": np.array([len(x) for x, _ in pieces]),
    }


def unpack_pieces(read: Reader) -> list[Piece]:
    if (rows := read("pieces")) is None or (sizes := read("piece_bins")) is None:
        return []
    return [(x, y) for x, y in _split(rows, sizes)]


def pack_repeats(repeats: Sequence[Repeats]) -> dict[str, Array]:
    if not repeats:
        return {}
    return {
        "repeats": np.hstack([[r.stimuli, *r.halves] for r in repeats]).T.astype(np.float32),
        "repeat_counts": np.array([(r.n, len(r.stimuli)) for r in repeats]),
    }


def unpack_repeats(read: Reader) -> list[Repeats]:
    if (rows := read("repeats")) is None or (counts := read("repeat_counts")) is None:
        return []
    parts = zip(counts[:, 0], _split(rows, counts[:, 1]), strict=True)
    return [Repeats(int(n), part[0], part[1:]) for n, part in parts]


def _split(rows: Array, sizes: Array) -> list[Array]:
    return np.hsplit(np.ascontiguousarray(rows.T, dtype=np.float64), np.cumsum(sizes)[:-1])
