"""What a protocol asks of the rig: trials made of phases."""

import zlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeInt

from .base import Settings
from .settings import AnalysisSettings

Carrier = Literal["complementary", "fixed"]
MAX_TRIALS, MAX_DURATION_S = 20_000, 24 * 3600


@dataclass(frozen=True)
class Component:
    """A further odor in a phase, from another odor line."""

    odor: str
    _: KW_ONLY
    ppm: ArrayLike | None = None
    dilution: ArrayLike | None = None


@dataclass(frozen=True)
class Phase:
    """A stretch of a trial. A waveform has one value per millisecond of `duration_s`."""

    name: str
    duration_s: float
    _: KW_ONLY
    odor: str | None = None
    """The vial to open, by its name or its odor. With none, clean air flows."""
    ppm: ArrayLike | None = None
    """The nominal concentration, as a number or a waveform."""
    dilution: ArrayLike | None = None
    """Instead of `ppm`: the share of the total flow that passes through the vial."""
    mixed_with: Sequence[Component] = ()
    bandwidth_hz: float | None = None
    """Tuning aims at `ppm` smoothed to this. Without it, the valve cuts a steady `ppm` square."""
    carrier: Carrier = "complementary"
    """Whether the carrier makes up a constant total flow, or stays at its idle flow."""
    modulation: Mapping[Literal["odor", "carrier"], ArrayLike] = field(default_factory=dict)
    """Waveforms that multiply the flow of either line."""
    flows_sccm: Mapping[str, float] = field(default_factory=dict)
    """Flows to set directly, by their controllers' names."""
    final_valve: bool | None = None
    """Whether the final valve sends the stream to the animal. Default: while there is odor."""
    camera: bool = False
    until: Literal["exhalation"] | None = None
    """An event that ends the phase. `duration_s` is then the longest wait."""
    use: Literal["fit", "test"] | None = None
    """Whether the LNP model learns from this phase, or is scored on it."""

    @property
    def components(self) -> list[Component]:
        own = [Component(self.odor, ppm=self.ppm, dilution=self.dilution)] if self.odor else []
        return [*own, *self.mixed_with]


@dataclass(frozen=True)
class Trial:
    """Trials of one condition are averaged together."""

    condition: str
    phases: Sequence[Phase]
    _: KW_ONLY
    blank: bool = False
    params: Mapping[str, Any] = field(default_factory=dict)
    """Anything that JSON can hold, stored with the trial."""

    def digest(self) -> str:
        """A checksum that is equal for trials that ask for the same."""
        checksum = zlib.crc32(repr((str(self.condition), bool(self.blank))).encode())
        for phase in self.phases:
            switches = (phase.carrier, phase.final_valve, phase.camera, phase.until, phase.use)
            names = [part.odor for part in phase.components]
            names += [*phase.modulation, *phase.flows_sccm]
            checksum = zlib.crc32(repr((switches, names)).encode(), checksum)
            numbers: list[ArrayLike | None] = [phase.duration_s, phase.bandwidth_hz]
            for part in phase.components:
                numbers += [part.ppm, part.dilution]
            for values in [*numbers, *phase.modulation.values(), *phase.flows_sccm.values()]:
                array = np.asarray(-1 if values is None else values, np.float32)
                checksum = zlib.crc32(array.tobytes(), checksum)
        return f"{checksum:08x}"


class DeliverySettings(Settings):
    tuning: bool = Field(True, description="Whether the PID refines what is asked for in ppm.")
    reference: bool = Field(True, description="Whether to puff the rig's reference vial.")
    reference_every_s: float = Field(60, ge=1, description="The least time between two puffs.")
    tolerance: float = Field(
        0.05, gt=0, description="A waveform's RMS error, over its peak, that raises an alarm."
    )


class Protocol(Settings):
    """Subclass this: fields are the parameters, and `trials` makes the trials."""

    analysis: AnalysisSettings = Field(default_factory=AnalysisSettings)
    delivery: DeliverySettings = Field(default_factory=DeliverySettings)
    already_recorded: dict[str, NonNegativeInt] = Field(
        default_factory=dict, description="By condition, how many of the first trials to leave out."
    )

    @abstractmethod
    def trials(self, rng: np.random.Generator) -> Iterable[Trial]:
        """Give the trials in order. It is called once to check the protocol, and once to run it.

        Parameters
        ----------
        rng : numpy.random.Generator
            Draw only on this, so that the stored seed repeats the trials.
        """

    def on_rig(self, rig: Any) -> Self:
        """The protocol as it will run on this `Rig`, which is also what the session stores."""
        return self

    def remaining(self, rng: np.random.Generator) -> Iterator[Trial]:
        """`trials`, without those that earlier sessions recorded."""
        seen: Counter[str] = Counter()
        for trial in self.trials(rng):
            seen[trial.condition] += 1
            if seen[trial.condition] > self.already_recorded.get(trial.condition, 0):
                yield trial

    @property
    def adaptive(self) -> bool:
        """Whether the rig idles after each trial until `enough` has seen the results."""
        return type(self).enough is not Protocol.enough

    def enough(self, condition: str, results: Mapping[str, Any]) -> str | None:
        """Override this to end a condition early. It is called after each trial.

        Parameters
        ----------
        condition : str
            One that still has planned trials.
        results : dict
            The results through the last trial, as `Session.results` gives them.

        Returns
        -------
        str or None
            Why the condition needs no more trials, or None to go on.
        """
        return None
