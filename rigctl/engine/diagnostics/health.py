"""How each device has behaved in the last seconds, by the tests that judge a trial."""

from rigctl.core.arrays import block_means
from rigctl.engine.quality import TrialQc
from rigctl.engine.supervisor.connection import Connection
from rigctl.model.base import TICK_HZ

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
    found = TrialQc(rig.rig, list(channels.values())).problems(signals)
    return {alarm.device: alarm for alarm in found if alarm.device}


def readings(rig: Connection) -> dict[str, float]:
    """Each flow over the last tenth of a second, and each command as it stands."""
    spans_s = {"flow": 0.1, "command": 1 / TICK_HZ}
    latest = {
        n: rig.latest(n, spans_s[c.kind]) for n, c in rig.channels.items() if c.kind in spans_s
    }
    return {name: round(float(v.mean()), 1) for name, v in latest.items() if len(v)}
