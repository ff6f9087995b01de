"""What the protocols that play one odor's waveforms share."""

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import Field

from rigctl.model.protocol import Phase, Protocol, Trial


class WaveformProtocol(Protocol):
    odor: str = Field("acetone", description="The vial, by its name or its odor.")
    baseline_s: float = Field(1.0, ge=0.1, le=600, description="Clean air before the odor.")
    interval_s: float = Field(5.0, ge=0.1, le=600, description="Clean air after the odor.")

    def between_clean_air(self, *phases: Phase) -> list[Phase]:
        return [Phase("baseline", self.baseline_s), *phases, Phase("interval", self.interval_s)]


def in_blocks(block: Sequence[Trial], repeats: int, rng: np.random.Generator) -> Iterator[Trial]:
    """Each block holds every trial, in a new order."""
    for _ in range(repeats):
        yield from (block[k] for k in rng.permutation(len(block)))
