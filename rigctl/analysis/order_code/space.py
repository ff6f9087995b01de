"""The receptor space: every glomerulus placed by its amplitudes, and how many axes that takes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rigctl.core.arrays import Array

from .data import Options
from .distances import MAX_GLOMERULI, kendall_distances
from .embedding import embeddings

ACCEPTABLE_STRESS = 0.05
_NEGLIGIBLE_STRESS = 0.001
_AS_GOOD = 1.05
_CLEAR = 0.85  # of the shuffled stress


class Space:
    """Embeddings of (glomerulus, odor) amplitudes, none of whose rows is constant."""

    def __init__(self, tuning: Array, dims: Iterable[int], options: Options) -> None:
        self._tuning = tuning
        order = options.rng("landmarks").permutation(len(tuning))
        self._landmarks = np.sort(order[: options.landmarks])
        self._rest = order[options.landmarks :]
        distances = kendall_distances(tuning[self._landmarks])
        self.embeddings = embeddings(distances, dims, ties="free" if options.published else "equal")
        self._to_rest: Array | None = None

    @property
    def stress(self) -> Array:
        return np.array([embedding.stress for embedding in self.embeddings.values()])

    def coordinates(self, n_dims: int) -> Array:
        found = np.empty((len(self._tuning), n_dims))
        found[self._landmarks] = self.embeddings[n_dims].coordinates
        if len(self._rest):
            if self._to_rest is None:
                self._to_rest = self.distances_from(self._tuning[self._rest])
            found[self._rest] = self.embeddings[n_dims].place(self._to_rest)
        return found

    def distances_from(self, tuning: Array, odors: Array | slice = slice(None)) -> Array:
        """From other glomeruli to the landmarks, judged on some odors. No tau counts as 0."""
        landmarks = self._tuning[self._landmarks][:, odors]
        parts = np.split(tuning[:, odors], range(MAX_GLOMERULI, len(tuning), MAX_GLOMERULI))
        distances: Array = np.vstack([kendall_distances(part, landmarks) for part in parts])
        return np.nan_to_num(distances, nan=1)


@dataclass(frozen=True)
class StressCurve:
    dims: Array
    stress: Array
    shuffled: Array

    @property
    def acceptable(self) -> int | None:
        """The paper's rule: the fewest dimensions that leave at most 5% stress."""
        low = self.dims[self.stress <= ACCEPTABLE_STRESS]
        return int(low[0]) if len(low) else None

    @property
    def elbow(self) -> int | None:
        """The dimension past which more axes help no more than they help shuffled data.

        None if that lies beyond the curve, or if the data are much like their shuffle.
        """
        ratio = (self.stress + _NEGLIGIBLE_STRESS) / (self.shuffled + _NEGLIGIBLE_STRESS)
        best = np.argmax(ratio <= _AS_GOOD * ratio.min())
        return int(self.dims[best]) if best + 1 < len(ratio) and ratio[best] < _CLEAR else None
