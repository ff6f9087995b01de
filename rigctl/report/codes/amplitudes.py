"""A session's glomerular amplitudes, as the hash takes them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.storage.session import Session


def by_trial(session: Session) -> dict[int, Array]:
    """Each odor trial's dF/F less the mean blank's, and 0 in ROIs that no odor drives."""
    if (amplitudes := session.derived.array("trial_amplitude")) is None:
        return {}
    trials = session.results["imaging"]["trials"]
    blank = np.array([trial["blank"] for trial in trials])
    net = np.nan_to_num(amplitudes - (amplitudes[blank].mean(axis=0) if blank.any() else 0))
    net *= np.any([_responds(session, name) for name in session.results["glomeruli"]], axis=0)
    return {trial["trial"]: net[k] for k, trial in enumerate(trials) if not trial["blank"]}


def by_odor(sessions: Sequence[Session], *, single: bool = False) -> tuple[list[str], Array]:
    """Mean (condition, ROI) responses. With `single`, each pure odor's over its concentrations."""
    found: dict[str, list[Array]] = defaultdict(list)
    for session in sessions:
        if not (amplitudes := by_trial(session)):
            raise InputError(f"{session.path} has no glomerular responses to hash.")
        if session is sessions[0]:
            rois, n_rois = session.rois, len(next(iter(amplitudes.values())))
        elif len(next(iter(amplitudes.values()))) != n_rois or not np.array_equal(
            np.asarray(rois), np.asarray(session.rois)
        ):
            raise InputError(
                f"{session.path} has other ROIs than {sessions[0].path}. Give both the same ones."
            )
        responds = {name: _responds(session, name) for name in session.results["glomeruli"]}
        for index, amplitude in amplitudes.items():
            trial = session.trials[index]
            if not (single and trial.params.get("mixed_with")):
                name = (single and trial.params.get("odor")) or trial.condition
                found[str(name)].append(amplitude * responds[trial.condition])
    if len(found) < 2:
        raise InputError(f"The hash needs 2 odors or more, but there is {len(found)}.")
    return sorted(found), np.array([np.mean(found[name], axis=0) for name in sorted(found)])


def _responds(session: Session, condition: str) -> Array:
    return np.array([s is not None for s in session.results["glomeruli"][condition]["latency_s"]])
