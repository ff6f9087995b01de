"""Names each trial's odor as it comes, and warns of a vial that smells like another."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rigctl.analysis import glomeruli
from rigctl.analysis.imaging.recognition import Label, OdorTemplates, Suspicion, pattern
from rigctl.core.arrays import Array
from rigctl.errors import InputError, RigctlError
from rigctl.model.events import TrialRecord
from rigctl.model.panel import Stimulus
from rigctl.model.results import Observation, Results
from rigctl.model.settings import AnalysisSettings
from rigctl.storage.session import Session

from .fields import field_of, same_rois

_MIN_ROIS = 5


def earlier_observations(path: str) -> tuple[Session, list[Observation]]:
    """Of a session that `decoding.history` names."""
    session = Session(path)
    arrays = [session.derived.array(name) for name in ("trial_latency_s", "trial_amplitude")]
    if arrays[0] is None or arrays[1] is None:
        raise InputError(f"{path} has no complete imaging results to compare trials with.")
    trials = (session.trials[found["trial"]] for found in session.results["imaging"]["trials"])
    return session, [Observation(*row) for row in zip(trials, arrays[0], arrays[1], strict=True)]


def check_history(settings: AnalysisSettings) -> None:
    for path in settings.decoding.history:
        try:
            earlier_observations(path)
        except InputError as error:
            raise InputError(f"analysis.decoding.history: {error}") from None


class Decoder:
    """Each trial is named before it is learnt, so the accuracy is of unseen trials."""

    def __init__(self, session: Session) -> None:
        self._settings, self._animal = session.settings.decoding, session.subject.id
        self._size = session.settings.glomeruli.primacy_size
        self._memory = OdorTemplates()
        self._rois: Array | None = None
        self._trials: list[dict[str, Any]] = []
        self._alarms: dict[frozenset[str] | tuple[str, str], str] = {}
        self._notices: list[str] = []
        self._history_trials = 0

    def report(self, observations: Sequence[Observation], results: Results) -> None:
        """Takes the observations that are new. `results` already holds the ROIs."""
        if not observations or len(observations[0].amplitude) < _MIN_ROIS:
            return
        if self._rois is None:
            self._recall(results, len(observations[0].amplitude))
        for observation in observations[len(self._trials) :]:
            self._take(observation)
        hits = [t["decoded"] == t["odor"] for t in self._trials if t["decoded"] is not None]
        results.summary["decoding"] = {
            "pattern": self._settings.pattern,
            "trials": list(self._trials),
            "n_tested": len(hits),
            "accuracy": sum(hits) / len(hits) if hits else None,
            "history_trials": self._history_trials,
        }
        for key, texts in (("alarms", self._alarms.values()), ("notices", self._notices)):
            if texts:
                results.summary[key] = [*results.summary.get(key, ()), *texts]

    def _take(self, observation: Observation) -> None:
        trial, memory = observation.trial, self._memory
        label, found = _label(trial), self._pattern(observation, self._rois)
        decoded, similarity = memory.name(found) if memory.knows(label.odor) else (None, None)
        self._trials.append(
            {"trial": trial.index, "odor": label.odor, "decoded": decoded, "similarity": similarity}
        )
        memory.learn(label, found)
        if self._settings.alarm and (
            doubt := memory.suspicion(label) or memory.twin(label, self._settings.twin_similarity)
        ):
            pair = doubt.odor, doubt.resembles
            self._alarms.setdefault(frozenset(pair), _alarm(trial, doubt))

    def _recall(self, results: Results, n_rois: int) -> None:
        """Learn from the earlier sessions, on the ROIs that all of them have."""
        history = list(self._history(results, n_rois))
        self._rois = np.flatnonzero(np.all([np.ones(n_rois), *(m >= 0 for m, _ in history)], 0))
        for match, observations in history:
            self._history_trials += len(observations)
            for each in observations:
                self._memory.remember(_label(each.trial), self._pattern(each, match[self._rois]))

    def _history(self, results: Results, n_rois: int) -> Iterator[tuple[Array, list[Observation]]]:
        shared = np.ones(n_rois, dtype=bool)
        for path in self._settings.history:
            try:
                session, observations = earlier_observations(path)
                if self._animal and session.subject.id not in (None, self._animal):
                    raise InputError(f'It is of "{session.subject.id}", not "{self._animal}".')
                match = same_rois(results, field_of(session))
                if np.sum(shared & (match >= 0)) < max(_MIN_ROIS, n_rois / 4):
                    raise InputError("It has too few of this session's ROIs.")
            except (RigctlError, OSError) as error:
                self._notices.append(f"Vials are not compared with {Path(path).name}. {error}")
            else:
                shared &= match >= 0
                yield match, observations

    def _pattern(self, observation: Observation, rois: Array | None) -> Array:
        match self._settings.pattern:
            case "amplitude":
                return pattern(observation.amplitude[rois])
            case "order":
                return pattern(-glomeruli.ranks(observation.latency_s[rois]))
            case "primacy":
                return pattern(glomeruli.primacy_weights(observation.latency_s[rois], self._size))


def _label(trial: TrialRecord) -> Label:
    stimulus = Stimulus.of(trial)
    return Label(
        stimulus.identity, stimulus.strength, frozenset(() if trial.blank else stimulus.shares)
    )


def _alarm(trial: TrialRecord, doubt: Suspicion) -> str:
    if doubt.own is None:
        return (
            f'By trial {trial.index}, "{doubt.odor}" and "{doubt.resembles}" have evoked one '
            f"pattern (r = {doubt.similarity:.2f}). Check both vials."
        )
    return (
        f'By trial {trial.index}, "{doubt.odor}" looks like "{doubt.resembles}" (r = '
        f"{doubt.similarity:.2f}), and not like its own earlier trials (r = {doubt.own:.2f}). "
        "Check its vial."
    )
