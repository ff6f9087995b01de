"""Names the odor of a single trial from earlier ones, and notices a vial that smells wrong."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rigctl.core.arrays import Array

_RECENT = 2  # trials in a row that must agree before a vial is doubted
_TWIN_TRIALS = 3
_LEAST_RELIABILITY = 0.3  # below this, trials hold too little of a pattern to judge
_FAINT, _MATCH, _MISMATCH = 0.3, 0.7, 0.8  # correlations


@dataclass(frozen=True)
class Label:
    odor: str
    strength: str
    components: frozenset[str]
    """Empty for a blank."""


@dataclass(frozen=True)
class Suspicion:
    odor: str
    resembles: str
    similarity: float
    own: float | None
    """To its own earlier trials. None if it has been like the other from the start."""


@dataclass(frozen=True)
class _Trials:
    total: Array
    """The sum of their patterns."""
    n: int

    @cached_property
    def mean(self) -> Array:
        return pattern(self.total)

    @cached_property
    def reliability(self) -> float:
        """The mean correlation between two of them; NaN for a single trial."""
        return float(self.total @ self.total - self.n) / (self.n**2 - self.n or np.nan)

    def similarity(self, other: "_Trials") -> float:
        """The correlation that they would have without noise; 0 if either is mostly noise."""
        mine = self.reliability
        theirs = other.reliability if other.n > 1 else mine
        if not min(mine, theirs) >= _LEAST_RELIABILITY:
            return 0.0
        return float(self.total @ other.total / (self.n * other.n * (mine * theirs) ** 0.5))


def pattern(values: Array) -> Array:
    """A response, centred and scaled to length 1, so that dot products are correlations."""
    centred: Array = values.astype(np.float64) - values.mean(dtype=np.float64)
    return centred / length if (length := float(np.linalg.norm(centred))) > 0 else centred


class OdorTemplates:
    """Patterns by label. Those of earlier sessions are kept apart, and are trusted more."""

    def __init__(self) -> None:
        self._past: dict[Label, _Trials] = {}
        self._older: dict[Label, _Trials] = {}
        self._today: dict[Label, _Trials] = {}
        self._recent: dict[Label, list[Array]] = defaultdict(list)

    def remember(self, label: Label, found: Array) -> None:
        """Add a trial of an earlier session."""
        _add(self._past, label, found)

    def learn(self, label: Label, found: Array) -> None:
        _add(self._today, label, found)
        self._recent[label].append(found)
        if len(self._recent[label]) > _RECENT:
            _add(self._older, label, self._recent[label].pop(0))

    def knows(self, odor: str) -> bool:
        return any(label.odor == odor for label in (*self._past, *self._today))

    def name(self, found: Array) -> tuple[str, float]:
        """The best match and its correlation. A pattern like none is a blank's, if any is known."""
        scores = [
            (float(found @ trials.mean), label)
            for label, trials in (*self._past.items(), *self._today.items())
        ]
        score, best = max(scores, key=lambda pair: pair[0])
        if blanks := [pair for pair in scores if not pair[1].components and score < _FAINT]:
            score, best = blanks[0]
        return best.odor, score

    def suspicion(self, label: Label) -> Suspicion | None:
        """Whether the latest trials of a label look like another odor."""
        if len(latest := self._recent[label]) < _RECENT:
            return None
        recent = _Trials(np.sum(latest, axis=0), len(latest))
        # Today's trials may all be from the wrong vial, so they count only if there are no others.
        own = [t for other, t in self._past.items() if other.odor == label.odor]
        own = own or [t for other, t in self._older.items() if other == label]
        others = [(recent.similarity(t), o, t) for o, t in self._others(label, self._older)]
        if own and others:
            mine = max(recent.similarity(trials) for trials in own)
            best, other, trials = max(others, key=lambda found: found[0])
            each = all(p @ trials.mean > p @ t.mean for p in latest for t in own)
            if each and mine < _MISMATCH and best > max(_MATCH, (1 + mine) / 2):
                return Suspicion(label.odor, other.odor, min(best, 1), mine)
        return None

    def twin(self, label: Label, least: float) -> Suspicion | None:
        """Another odor that a label's trials have been like from the start."""
        mine = self._today[label]
        blanks = [t for other, t in self._today.items() if not other.components]
        if mine.n < _TWIN_TRIALS or any(mine.similarity(t) > _MISMATCH for t in blanks):
            return None
        for other, trials in self._others(label, self._today):
            enough = label.components and other.components and trials.n >= _TWIN_TRIALS
            alike = mine.similarity(trials) if enough else 0
            if alike > least and self._throughout(label, other, trials) > least:
                return Suspicion(label.odor, other.odor, min(alike, 1), None)
        return None

    def _throughout(self, label: Label, like: Label, its: _Trials) -> float:
        """The mean similarity at the strengths that both were given at, or 1 if none tells.

        Related odors can converge as they saturate, but one odor matches itself at every strength.
        """
        same_day = self._past if self._past.get(like) is its else self._today
        alike = [
            mine.similarity(trials)
            for other, trials in same_day.items()
            if other.odor == like.odor
            and (mine := self._today.get(replace(label, strength=other.strength)))
        ]
        return float(np.mean([each for each in alike if each] or 1))

    def _others(self, label: Label, today: dict[Label, _Trials]) -> Iterator[tuple[Label, _Trials]]:
        """A mixture is rightly like its components, so those are left out."""
        for other, trials in (*self._past.items(), *today.items()):
            if other.odor != label.odor and not other.components & label.components:
                yield other, trials


def _add(store: dict[Label, _Trials], label: Label, found: Array) -> None:
    known = store.get(label)
    store[label] = _Trials(known.total + found, known.n + 1) if known else _Trials(found, 1)
