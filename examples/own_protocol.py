"""A protocol of one's own, run on the emulated fly rig."""

from pydantic import Field

import rigctl
from rigctl import Phase, Trial


class Pulses(rigctl.Protocol):
    """Pulses of several widths, in a new random order in each block."""

    widths_s: list[float] = Field([0.05, 0.25, 1.0], description="Pulse widths.")
    repeats: int = Field(3, ge=1, description="The number of blocks.")

    def trials(self, rng):
        for _ in range(self.repeats):
            for width_s in rng.permutation(self.widths_s):
                phases = [
                    Phase("baseline", 0.5),
                    Phase("pulse", width_s, odor="acetone", ppm=80),
                    Phase("interval", 2.0),
                ]
                yield Trial(f"{1000 * width_s:g} ms", phases, params={"width_s": width_s})


rigctl.init("fly", "my-rig")
session = rigctl.run(Pulses(), "my-rig/rig.toml", "pulses.zarr", sim=True, seed=1, speed="max")

for trial in session.trials[:3]:
    spikes = session.spike_times("electrode", trial=trial.index)
    print(f"{trial.condition}: {len(spikes)} spikes")
