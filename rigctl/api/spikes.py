"""Correcting the sorting of a stored session."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from rigctl.config.files import PathLike
from rigctl.core.arrays import Array, finite
from rigctl.errors import InputError, suggest
from rigctl.model.edits import Edit
from rigctl.model.units import LABELS, units_of
from rigctl.storage.session import Session

from .sessions import amend, open_session

_NEAR_S = 0.001


def relabel(
    session: PathLike | Session,
    unit: str | None,
    to: str | None,
    times_s: ArrayLike | None = None,
    *,
    between_s: tuple[float, float] | None = None,
    trial: int | None = None,
) -> Session:
    """Move spikes from one unit of an electrode to its other one, or add or delete them.

    Parameters
    ----------
    session : path or Session
        A stored session.
    unit : str or None
        The unit that has them now. None adds new spikes.
    to : str or None
        The unit to give them to. None deletes them.
    times_s : array, optional
        The spikes' times in seconds, to within 1 ms.
    between_s : (float, float), optional
        Instead: take all spikes in this range of seconds.
    trial : int, optional
        The trial from whose start the times run. Default: from the session's.

    Returns
    -------
    Session
        With the edit, and the results that follow from it.
    """
    opened = open_session(session)
    electrodes = [c.name for c in opened.channels.values() if c.kind == "electrode"]
    owners = {name: electrode for electrode in electrodes for name in units_of(electrode)}
    for name in (unit, to):
        if name is not None and name not in owners:
            raise InputError(
                f'rigctl sorted no unit "{name}" in {opened.path}. {suggest(name, owners)}'
            )
    if unit == to or (unit and to and owners[unit] != owners[to]):
        raise InputError("Spikes move between the two units of one electrode, or to or from none.")
    if (times_s is None) == (between_s is None) or (unit is None and times_s is None):
        raise InputError("Give either the spikes' times or, for existing ones, a range of time.")
    known = opened.spike_times(unit, trial) if unit in opened.units else np.empty(0)
    if between_s is not None:
        chosen = known[(known >= between_s[0]) & (known <= between_s[1])]
    else:
        chosen = np.unique(finite("times_s", np.atleast_1d(np.asarray(times_s))))
        if unit is not None:
            nearest = np.append(known, np.inf)[
                np.searchsorted((known[1:] + known[:-1]) / 2, chosen)
            ]
            if len(far := chosen[np.abs(nearest - chosen) > _NEAR_S]):
                raise InputError(f"{unit} has no spike within 1 ms of {far[0]:.4f} s.")
            chosen = np.unique(nearest)
    if not len(chosen):
        raise InputError("That names no spike, so nothing was changed.")
    details = {"from": unit, "to": to, "spikes": len(chosen)}
    return amend(opened, Edit(LABELS, details, _on_segments(opened, chosen, trial)))


def _on_segments(session: Session, times_s: Array, trial: int | None) -> Array:
    """Rows of segment and time on its clock."""
    if trial is None:
        stretches = [(s.index, 0.0, s.duration_s) for s in session.segments]
    else:
        session.spike_times(session.units[0], trial)  # refuses a trial that does not exist
        record = session.trials[trial]
        stretches = [(record.segment, record.start_s, record.stop_s)]
    segments, starts, stops = np.array(stretches).T
    edges = np.cumsum([0, *(stops - starts)])
    if times_s[0] < 0 or times_s[-1] >= edges[-1]:
        raise InputError(f"The times must lie from 0 to {edges[-1]:g} s.")
    k = np.searchsorted(edges, times_s, side="right") - 1
    return np.column_stack([segments[k], times_s - edges[k] + starts[k]])
