"""Any waveform, from a table or from a Python function."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PlainSerializer, model_validator
from pydantic.json_schema import SkipJsonSchema

from rigctl.core.arrays import Array
from rigctl.model.base import TICK_HZ, FilePath, ticks
from rigctl.model.protocol import MAX_TRIALS, Carrier, Phase, Trial

from .waveform import WaveformProtocol, in_blocks

Function = Annotated[
    Callable[[Array], ArrayLike],
    PlainSerializer(lambda f: getattr(f, "__qualname__", type(f).__name__), when_used="json"),
]


class Waveform(WaveformProtocol):
    """Play each column of a table or, from a script, a function of time."""

    file: FilePath | None = Field(None, description="A table of ppm, with a column for each.")
    columns: list[str] = Field([], description="Those to play. Default: all but the time.")
    rate_hz: float | None = Field(None, gt=0, description="Of its rows, if it has no time column.")
    function: SkipJsonSchema[Function | None] = Field(None, description="From seconds to ppm.")
    duration_s: float | None = Field(None, ge=0.01, le=3600, description="Of the function.")
    scale: float = Field(1, gt=0, description="Multiplies the values.")
    bandwidth_hz: float = Field(100, ge=1, le=100, description="Tuning rounds it to this.")
    carrier: Carrier = Field("complementary", description="Or the air flow stays fixed.")
    use: Literal["fit", "test"] | None = Field(None, description="Its part in the LNP model.")
    repeats: int = Field(
        10, ge=1, le=MAX_TRIALS, description="Blocks, each with every waveform in a new order."
    )

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.file is None) == (self.function is None):
            raise ValueError('give a "file" or, from a script, a "function"')
        if (self.function is None) != (self.duration_s is None):
            raise ValueError("a function needs duration_s, and a file has its own length")
        return self

    @cached_property
    def waveforms(self) -> dict[str, Any]:
        """By name, with a value for each millisecond."""
        if self.function and self.duration_s:
            times = np.arange(ticks(self.duration_s)) / TICK_HZ
            return {"waveform": np.asarray(self.function(times), dtype=np.float64) + 0 * times}
        from rigctl.io.inputs.waveforms import read_waveforms

        return read_waveforms(self.file or "", self.columns, self.rate_hz)

    def trials(self, rng: np.random.Generator) -> Iterator[Trial]:
        block = []
        for name, ppm in self.waveforms.items():
            phase = Phase(
                "waveform",
                len(ppm) / TICK_HZ,
                odor=self.odor,
                ppm=self.scale * ppm,
                bandwidth_hz=self.bandwidth_hz,
                carrier=self.carrier,
                use=self.use,
            )
            block.append(Trial(name, self.between_clean_air(phase)))
        return in_blocks(block, self.repeats, rng)
