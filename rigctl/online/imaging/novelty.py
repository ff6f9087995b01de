"""Scores how new each trial's pattern of glomeruli is, by the fly's Bloom filter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rigctl.analysis.fly_hash import NoveltyFilter, sized_hash
from rigctl.core.arrays import Array
from rigctl.model.results import Observation, Results, plain
from rigctl.model.settings.codes import HashSettings


class Novelty:
    """A trial's score rests on the trials before it alone, and never changes."""

    def __init__(self, settings: HashSettings) -> None:
        self._settings, self._capacity = settings, settings.panel_size
        self._conditions: set[str] = set()
        self._stored: list[Array] = []
        self._scores: list[dict[str, Any]] = []

    def report(self, observations: Sequence[Observation], results: Results) -> None:
        """`observations` is all of them so far."""
        for observation in observations[len(self._scores) :]:
            self.take(observation)
        if self._stored:
            size = {"n_cells": self._hash.n_cells, "tag_size": self._hash.tag_size}
            results.summary["novelty"] = size | {"trials": list(self._scores)}

    def take(self, observation: Observation) -> None:
        trial, score = observation.trial, np.nan
        # With no odor or no response, the pattern is noise, which would always seem new.
        if not trial.blank and np.isfinite(observation.latency_s).any():
            pattern = np.nan_to_num(observation.amplitude)
            self._conditions.add(trial.condition)
            if len(self._conditions) > self._capacity:
                self._capacity *= 2
                self._rebuild(len(pattern))
            elif not self._stored:
                self._rebuild(len(pattern))
            score = self._filter.present(self._hash.tags(pattern))[0]
            self._stored.append(pattern)
        self._scores.append(
            {"trial": trial.index, "condition": trial.condition, "novelty": plain(score)}
        )

    def _rebuild(self, n_rois: int) -> None:
        settings = self._settings
        self._hash = sized_hash(n_rois, self._capacity, seed=settings.seed)
        self._filter = NoveltyFilter(
            self._hash.n_cells, decay=settings.decay, recovery=settings.recovery
        )
        for pattern in self._stored:
            self._filter.present(self._hash.tags(pattern))
