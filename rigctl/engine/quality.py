"""Judges a trial by how the rig behaved, and never by the size of the neural response."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rigctl.analysis.arrays import Array, block_means, robust_sd
from rigctl.analysis.sniff import is_breathing
from rigctl.config.rig import Rig
from rigctl.model.streams import Channel

# A live amplifier or sensor is noisier than the converter alone, which gives about one count.
_FLAT_COUNTS = 1.5
_FLAT_TICKS = 1000
_CLIPPED_TICKS = 20  # a clipped spike is too brief to rail a whole tick
_FLOW_TICKS, _LAG_BLOCKS = 200, 5
_PID_TICKS = 50
_WASHOUT_TICKS = 500

EARLY_ODOR = "odor came before the valve opened"
LATE_ODOR = "the odor did not stop"


class Judge:
    """Signals come as one mean per tick, in their units."""

    def __init__(self, rig: Rig, channels: list[Channel]) -> None:
        self._rig = rig
        self._channels = {channel.name: channel for channel in channels}

    def problems(
        self, signals: dict[str, Array], odor: slice | None, expected_ppm: float | None
    ) -> list[str]:
        found = [*self._flows(signals, odor), *self._sensors(signals)]
        pid = self._rig.sensor("stimulus")
        if pid and odor and (expected_ppm or 0) >= self._rig.quality.detectable_ppm:
            found += self._odor(pid, signals[pid], odor)
        return found

    def _flows(self, signals: dict[str, Array], odor: slice | None) -> Iterator[str]:
        for name, flow in self._rig.flow.items():
            if name not in signals:
                continue
            asked, got = signals[f"{name}.command"], signals[name]
            size = min(_FLOW_TICKS, len(asked))
            asked, got = block_means(asked, size), block_means(got, size)
            # A controller may lag, so any flow between those of the last second is on target.
            recent = sliding_window_view(np.pad(asked, (_LAG_BLOCKS, 0), "edge"), _LAG_BLOCKS + 1)
            errors = np.abs(got - np.clip(got, recent.min(axis=1), recent.max(axis=1)))
            floor, tolerance = flow.full_scale_sccm / 100, self._rig.quality.flow_tolerance
            whiles = [slice(odor.start // size, -(-odor.stop // size))] if odor else []
            for part in (*whiles, slice(None)):
                want, have, error = asked[part], got[part], errors[part]
                if len(error) and error.mean() > tolerance * want.mean() + floor:
                    yield f"flow.{name} gave {have.mean():.3g} sccm, not {want.mean():.3g}"
                    break
                if len(error) > 2 * _LAG_BLOCKS and want.std() > max(floor, 5 * have.std()):
                    yield f"flow.{name} did not follow its setpoint"
                    break

    def _sensors(self, signals: dict[str, Array]) -> Iterator[str]:
        for name, sensor in self._rig.sensors.items():
            if sensor.kind not in ("stimulus", "sniff", "electrode"):
                continue
            channel, values = self._channels[name], signals[name]
            assert channel.limits
            low, high = channel.limits
            margin = (high - low) / 1000
            railed = values >= high - margin
            if sensor.range_v[0] < 0:  # a range from 0 V is the signal's floor, not the board's
                railed |= values <= low + margin
            if railed.sum() >= _CLIPPED_TICKS:
                yield f"{name} was clipped for {railed.sum()} ms"
            elif sensor.kind != "stimulus" and self._was_flat(name, values):
                yield f"{name} was flat"
            elif sensor.kind == "sniff" and len(values) >= _FLAT_TICKS and not is_breathing(values):
                yield f"{name} showed no breathing"

    def _was_flat(self, name: str, values: Array) -> bool:
        size = min(_FLAT_TICKS, len(values))
        spreads = values[len(values) % size :].reshape(-1, size).std(axis=1)
        return size >= 100 and bool(spreads.min() < _FLAT_COUNTS * self._count(name))

    def _count(self, name: str) -> float:
        return abs(self._channels[name].scaling[1])

    def _odor(self, name: str, values: Array, odor: slice) -> Iterator[str]:
        before = values[max(odor.start - _WASHOUT_TICKS, 0) : odor.start]
        during = values[odor.start : odor.stop + _WASHOUT_TICKS]
        if min(len(before), len(during)) < _PID_TICKS:
            return
        # The end of the baseline, by when a sticky odor from the last trial has washed out most.
        rest = float(before[-_PID_TICKS:].mean())
        peak = float(block_means(during, _PID_TICKS).max())
        least = max(2 * robust_sd(np.diff(before)), 3 * self._count(name))
        if rest - values[:_PID_TICKS].mean() > max(5 * least, peak - rest):
            yield EARLY_ODOR
        elif peak - rest < least:
            flat = values.std() < _FLAT_COUNTS * self._count(name)
            yield f"{name} was flat" if flat else f"no odor arrived at {name}"
        elif len(after := values[odor.stop + _WASHOUT_TICKS // 2 :]) >= _WASHOUT_TICKS:
            # Odor that sticks to the tubing fades. Odor from an open vial holds its level.
            early, late = (half.mean() - rest for half in np.array_split(after[-2000:], 2))
            if late > max(0.2 * (peak - rest), 3 * least, 0.97 * early):
                yield LATE_ODOR
