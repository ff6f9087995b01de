"""Judges a trial by how the rig behaved, and never by the size of the neural response."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rigctl.analysis.sniff import is_breathing
from rigctl.config.parts import FlowConfig
from rigctl.config.rig import Rig
from rigctl.core.arrays import Array, block_means
from rigctl.model.alarms import Alarm, AlarmCode
from rigctl.model.streams import Channel

# A live amplifier or sensor is noisier than the converter alone, which gives about one count.
_FLAT_COUNTS = 1.5
_FLAT_TICKS = 1000
_CLIPPED_TICKS = 20  # a clipped spike is too brief to rail a whole tick
_FLOW_TICKS, _LAG_BLOCKS = 200, 5
_ONSET_TICKS, _UNSETTLED = 50, 0.25


class TrialQc:
    """Signals come as one mean per tick, in their units."""

    def __init__(self, rig: Rig, channels: list[Channel]) -> None:
        self._rig = rig
        self._channels = {channel.name: channel for channel in channels}

    def problems(self, signals: dict[str, Array], odor: slice | None = None) -> list[Alarm]:
        return [*self.flows(signals, odor), *self.sensors(signals)]

    def flows(self, signals: dict[str, Array], odor: slice | None) -> Iterator[Alarm]:
        for name, flow in self._rig.flow.items():
            if name not in signals:
                continue
            place = f"flow.{name}"
            asked, got = signals[f"{name}.command"], signals[name]
            if odor and flow.measured_by_daq and _had_not_settled(asked[odor], got[odor], flow):
                yield Alarm(AlarmCode.FLOW, f"{place} had not settled when the odor began", place)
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
                    yield Alarm(
                        AlarmCode.FLOW,
                        f"{place} gave {have.mean():.3g} sccm, not {want.mean():.3g}",
                        place,
                    )
                    break
                if len(error) > 2 * _LAG_BLOCKS and want.std() > max(floor, 5 * have.std()):
                    yield Alarm(AlarmCode.FLOW, f"{place} did not follow its setpoint", place)
                    break

    def sensors(
        self, signals: dict[str, Array], kinds: Sequence[str] = ("stimulus", "sniff", "electrode")
    ) -> Iterator[Alarm]:
        for name, sensor in self._rig.sensors.items():
            if sensor.kind not in kinds:
                continue
            place = f"sensors.{name}"
            channel, values = self._channels[name], signals[name]
            assert channel.limits
            low, high = channel.limits
            margin = (high - low) / 1000
            railed = values >= high - margin
            if sensor.range_v[0] < 0:  # a range from 0 V is the signal's floor, not the board's
                railed |= values <= low + margin
            if railed.sum() >= _CLIPPED_TICKS:
                yield Alarm(AlarmCode.CLIPPED, f"{name} was clipped for {railed.sum()} ms", place)
            elif sensor.kind != "stimulus" and self._was_flat(name, values):
                yield Alarm(AlarmCode.FLAT, f"{name} was flat", place)
            elif sensor.kind == "sniff" and len(values) >= _FLAT_TICKS and not is_breathing(values):
                yield Alarm(AlarmCode.NO_BREATHING, f"{name} showed no breathing", place)

    def _was_flat(self, name: str, values: Array) -> bool:
        size = min(_FLAT_TICKS, len(values))
        spreads = values[len(values) % size :].reshape(-1, size).std(axis=1)
        return size >= 100 and bool(spreads.min() < _FLAT_COUNTS * self._count(name))

    def _count(self, name: str) -> float:
        return abs(self._channels[name].scaling[1])


def _had_not_settled(asked: Array, got: Array, flow: FlowConfig) -> bool:
    """Whether a steady pulse started far from its setpoint, and was still moving towards it."""
    if len(asked) < 2 * _ONSET_TICKS or np.ptp(asked[: 2 * _ONSET_TICKS]):
        return False
    error_sccm = np.abs(got[: 2 * _ONSET_TICKS] - asked[0]).reshape(2, -1).mean(axis=1)
    is_far = error_sccm[0] > _UNSETTLED * asked[0] + flow.full_scale_sccm / 100
    return bool(is_far and error_sccm[1] < 0.9 * error_sccm[0])


def flow_ratio(rig: Rig, signals: dict[str, Array], odor: slice) -> float:
    """The open vials' measured share of the total flow, over their commanded one.

    It is taken late in the odor, when the flows have settled. One with no readback counts as met.
    """
    late = slice((odor.start + odor.stop) // 2, odor.stop)
    opened = (name for name in rig.vials if signals[f"vials.{name}.command"][odor].any())
    lines = {rig.line_of(name) for name in opened}
    supply = [name for name, flow in rig.flow.items() if flow.idle_sccm]
    asked = {name: float(signals[f"{name}.command"][late].mean()) for name in supply}
    got = {
        name: float(signals[name][late].mean()) if name in signals else asked[name]
        for name in supply
    }
    asked_share = sum(asked[line] for line in lines) / max(sum(asked.values()), 1e-9)
    got_share = sum(got[line] for line in lines) / max(sum(got.values()), 1e-9)
    return got_share / asked_share if asked_share and np.isfinite(got_share) else 1.0
