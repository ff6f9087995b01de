"""How much odor a PID trace shows, and how little it could have shown. A tick is 1 ms."""

from dataclasses import dataclass

import numpy as np

from rigctl.core.arrays import Array, block_means, robust_sd

BASELINE_TICKS = 500
BLOCK_TICKS = 50
_ZERO_TICKS = 300
_LONGEST_TAIL_TICKS = 2500
_WASHED_OUT = 0.02  # of the peak


@dataclass(frozen=True)
class PidReading:
    detection_limit_v: float
    """The least rise that is not noise."""
    peak_v: float
    """The highest mean of 50 ms, over the level just before the odor."""
    area: float
    """In volts times ticks, until the odor has washed out. Tubing delays odor, but keeps this."""
    area_error: float
    """The standard error that an uncertain zero gives it."""

    @property
    def shows_odor(self) -> bool:
        return self.peak_v >= self.detection_limit_v


def read_pid(baseline: Array, volts: Array, n_odor_ticks: int, count_v: float = 0.0) -> PidReading:
    """Measure the odor in `volts`, against the `baseline` before it. `count_v` is one ADC step."""
    baseline = baseline[-BASELINE_TICKS:]
    limit_v = max(2 * robust_sd(np.diff(baseline)), 3 * count_v)
    volts = volts[: n_odor_ticks + _LONGEST_TAIL_TICKS]
    blocks = block_means(volts, min(BLOCK_TICKS, len(volts)))
    # At the baseline's end, a sticky odor from the trial before has washed out most.
    rest_v = float(baseline[-BLOCK_TICKS:].mean())
    peak_v = float(blocks.max()) - rest_v

    search_from = max(int(blocks.argmax()), n_odor_ticks // BLOCK_TICKS)
    washed_out = blocks[search_from:] - rest_v < max(_WASHED_OUT * peak_v, limit_v / 5)
    if washed_out.any():
        volts = volts[: (search_from + int(washed_out.argmax()) + 1) * BLOCK_TICKS]
    area = float((volts - baseline[-_ZERO_TICKS:].mean()).sum())

    zero_error_v = limit_v / 8
    still_falling_v = float(baseline[:BLOCK_TICKS].mean()) - rest_v
    if still_falling_v > limit_v:
        zero_error_v += still_falling_v / 2
    return PidReading(limit_v, peak_v, area, zero_error_v * len(volts))
