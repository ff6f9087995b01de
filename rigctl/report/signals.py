"""A figure of the raw signals."""

from collections.abc import Iterator

import numpy as np

from rigctl.core.arrays import envelope
from rigctl.storage.session import Session

from .items import Plot
from .style import BLUE, ORANGE, RED, grid

_SHOWN_S = 20
_MAX_SIGNALS = 10


def first_trial(session: Session) -> Iterator[Plot]:
    hidden = ("command", "exposure")
    names = [n for n, c in session.channels.items() if c.kind not in hidden][:_MAX_SIGNALS]
    trial = next((t for t in session.trials if t.status == "completed" and not t.blank), None)
    if not names or not session.duration_s:
        return
    segment = session.segments[trial.segment if trial else 0]
    start_s = trial.start_s if trial else 0.0
    shift_s = max((trial.odor_on_s or 0) - start_s - _SHOWN_S / 2, 0) if trial else 0.0
    start_s += shift_s  # so that the odor is in view
    stop_s = min(trial.stop_s if trial else segment.duration_s, start_s + _SHOWN_S)
    figure, axes = grid(len(names), 1, 1.15, sharex=True)
    for name, axis in zip(names, axes[:, 0], strict=True):
        channel, values = session.channels[name], segment.signal(name, start_s, stop_s)
        axis.plot(*envelope(values, session.rate_hz(name)), color=BLUE, lw=0.7)
        axis.set_ylabel(f"{name}\n({channel.unit})")
        axis.ticklabel_format(axis="y", useOffset=False)
        if trial and trial.odor_on_s is not None and trial.odor_off_s is not None:
            axis.axvspan(
                trial.odor_on_s - start_s,
                trial.odor_off_s - start_s,
                color=ORANGE,
                alpha=0.15,
                lw=0,
            )
        if trial and (channel.kind == "sniff" or name in session.units):
            sniff = channel.kind == "sniff"
            marks = (
                session.inhalation_times(trial.index)
                if sniff
                else session.spike_times(name, trial.index)
            )
            axis.plot(
                marks - shift_s,
                np.full(len(marks), 0.97),
                "|",
                color=RED,
                ms=4,
                transform=axis.get_xaxis_transform(),
            )
    axes[-1, 0].set(xlabel="Time (s)", xlim=(0, stop_s - start_s))
    what = f"Trial {trial.index} ({trial.condition})" if trial else "The start of the recording"
    yield Plot(
        "signals",
        figure,
        f"{what}. Odor is shaded; red ticks mark detected spikes and inhalations.",
    )
