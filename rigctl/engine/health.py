"""How each device has behaved in the last seconds, by the tests that judge a trial."""

from rigctl.analysis.arrays import block_means
from rigctl.model.base import TICK_HZ

from .connection import Connection
from .quality import Judge

_SPAN_S = 2.5


def problems(rig: Connection) -> dict[str, str]:
    """What is wrong, by the device's key in `devices`."""
    channels = rig.channels
    signals = {
        name: block_means(rig.latest(name, _SPAN_S), round(rig.rate_hz(name) / TICK_HZ))
        for name in channels
    }
    if min(map(len, signals.values())) < _SPAN_S * TICK_HZ:
        return {}
    found = Judge(rig.rig, list(channels.values())).problems(signals)
    # Each problem starts with the name of its flow or sensor.
    names = {f"flow.{name}": f"flow.{name}" for name in rig.rig.flow}
    names |= {name: f"sensors.{name}" for name in rig.rig.sensors}
    return {
        place: text
        for name, place in names.items()
        for text in found
        if text.startswith(f"{name} ")
    }


def readings(rig: Connection) -> dict[str, float]:
    """Each flow over the last tenth of a second, and each command as it stands."""
    spans_s = {"flow": 0.1, "command": 1 / TICK_HZ}
    latest = {
        n: rig.latest(n, spans_s[c.kind]) for n, c in rig.channels.items() if c.kind in spans_s
    }
    return {name: round(float(v.mean()), 1) for name, v in latest.items() if len(v)}
