"""Triangles that sweep concentration and its gradient, after Kim, Lazar and Slutskiy (2011)."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from rigctl.model import trial_marks
from rigctl.model.base import ticks
from rigctl.model.protocol import MAX_TRIALS, Carrier, Phase, Trial

from .waveform import WaveformProtocol


class Triangles(WaveformProtocol):
    """Triangles of one height and length, which peak ever later. The air flow stays fixed."""

    peak_ppm: float = Field(210, gt=0, description="Their height.")
    duration_s: float = Field(2.0, ge=0.1, le=60, description="Their length.")
    shapes: int = Field(9, ge=1, le=99, description="How many, with evenly spaced peaks.")
    bandwidth_hz: float = Field(10, ge=1, le=100, description="Tuning rounds the corners to this.")
    carrier: Carrier = Field(
        "fixed",
        description="The air flow stays fixed, as in the paper, or keeps the total constant.",
    )
    repeats: int = Field(
        10, ge=1, le=MAX_TRIALS, description="Blocks, each with every shape in a new order."
    )

    def trials(self, rng: np.random.Generator) -> Iterator[Trial]:
        times = np.linspace(0, self.duration_s, ticks(self.duration_s))
        for _ in range(self.repeats):
            for number in rng.permutation(self.shapes) + 1:
                peak_s = self.duration_s * number / (self.shapes + 1)
                ppm = np.interp(times, [0, peak_s, self.duration_s], [0, self.peak_ppm, 0])
                phase = Phase(
                    trial_marks.TRIANGLE_PHASE,
                    self.duration_s,
                    odor=self.odor,
                    ppm=ppm,
                    carrier=self.carrier,
                    bandwidth_hz=self.bandwidth_hz,
                )
                yield Trial(
                    f"triangle {number}", self.between_clean_air(phase), params={"peak_s": peak_s}
                )
