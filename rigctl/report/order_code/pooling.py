"""From sessions to animals, and from animals to data sets that share their odors."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from rigctl.analysis import glomeruli
from rigctl.analysis.imaging.rois import centres
from rigctl.analysis.order_code import Animal, Odor, Options, Study, amplitudes
from rigctl.analysis.order_code.across_sessions import median_latency, without_shared_noise
from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.model.panel import Stimulus
from rigctl.model.results import Results
from rigctl.model.settings import AnalysisSettings
from rigctl.model.settings.bulb import GlomeruliSettings
from rigctl.online.imaging.fields import field_of, same_rois
from rigctl.report.items import Digest
from rigctl.storage.session import Session

_SAME_PANEL = 0.9
_Key = tuple[str, str]


@dataclass(frozen=True)
class Example:
    """One response, to show what an amplitude is."""

    name: str
    times_s: Array
    dff: Array
    image: Array | None
    where: Array | None


@dataclass
class Dataset:
    study: Study
    where: list[Array | None]
    """For each animal, the (row, column) of each ROI of its first session."""
    example: Example | None = None
    halves: list[Array] = field(default_factory=list)
    """For each animal, latencies from alternate trials, as (2, glomerulus, stimulus)."""


def options(settings: AnalysisSettings) -> Options:
    size = settings.glomeruli.primacy_size
    return Options(primacy_size=size, **settings.order_code.model_dump())


def digest(session: Session) -> Results | None:
    conditions, derived = session.results.get("glomeruli"), session.derived
    dff, by_trial = derived.array("glomeruli_dff"), derived.array("trial_latency_s")
    if not conditions or dff is None or by_trial is None:
        return None
    trials = [session.trials[found["trial"]] for found in session.results["imaging"]["trials"]]
    by_condition: dict[str, list[int]] = defaultdict(list)
    for k, trial in enumerate(trials):
        by_condition[trial.condition] += [] if trial.blank else [k]
    rows = [by_condition[condition] for condition in conditions]
    stimuli = [Stimulus.of(trials[found[0]]) for found in rows]
    # Conditions that differ in something else, such as a pulse's length, are not one odor.
    uses = Counter(map(_key, stimuli))
    stimuli = [
        stimulus if uses[_key(stimulus)] == 1 else Stimulus(odor=condition)
        for stimulus, condition in zip(stimuli, conditions, strict=True)
    ]
    example = int(np.argmax(np.quantile(dff.max(axis=2), 0.9, axis=1)))
    found = field_of(session).arrays | {
        "times_s": derived.array("glomeruli_times_s"),
        "dff": dff,
        "latency_s": np.array([c["latency_s"] for c in conditions.values()], dtype=float),
        "halves": np.array(
            [[median_latency(by_trial[r[half::2]]) for r in rows] for half in (0, 1)]
        ),
        "n_trials": np.array([len(r) for r in rows]),
        "map": None if (maps := derived.array("response_maps")) is None else maps[example],
    }
    summary = {
        "stimuli": [stimulus.model_dump(exclude_none=True) for stimulus in stimuli],
        "example": [example, list(conditions)[example]],
    }
    return Results(summary, {name: values for name, values in found.items() if values is not None})


def datasets(
    digests: Sequence[Digest], settings: AnalysisSettings
) -> tuple[list[Dataset], list[str]]:
    """The data sets, largest panel first, and notes on what was left out of them."""
    notes: list[str] = []
    sessions = defaultdict(list)
    for k, each in enumerate(digests):
        sessions[each.subject.id or k].append(each)
    if len(digests) > 1 and any(each.subject.id is None for each in digests):
        notes.append("A session without a subject.id counts as an animal of its own.")
    mice = [
        _Mouse(found, notes, level=not options(settings).published) for found in sessions.values()
    ]
    groups: list[tuple[set[str], list[_Mouse]]] = []
    for seed in sorted(mice, key=lambda mouse: -len(mouse.odors)):
        enough = _SAME_PANEL * len(seed.odors)
        if not any(seed in members and len(odors) >= enough for odors, members in groups):
            members = [mouse for mouse in mice if len(mouse.odors & seed.odors) >= enough]
            groups.append((set.intersection(*(mouse.odors for mouse in members)), members))
    found = []
    for odors, members in groups:
        try:
            found.append(_dataset(odors, members, settings))
        except InputError as error:
            notes.append(f"Figs. 2-5 of {', '.join(mouse.name for mouse in members)}: {error}")
    for mouse in mice:
        used = set().union(*(odors for odors, members in groups if mouse in members))
        if unused := sorted(mouse.odors - used):
            notes.append(f"Other animals lack {', '.join(unused)}, so {mouse.name}'s are left out.")
    return found, notes


class _Mouse:
    """An animal's sessions, on the ROIs that all of them have."""

    def __init__(self, digests: list[Digest], notes: list[str], *, level: bool) -> None:
        self.name, self.first = digests[0].subject.id or digests[0].session, digests[0].results
        matched, shared = [], np.ones(self.first.arrays["dff"].shape[1], dtype=bool)
        for each in digests:
            try:
                match = same_rois(self.first, each.results)
            except InputError as error:
                notes.append(f"{each.session} is not pooled with {digests[0].session}. {error}")
            else:
                matched.append((each.results, match))
                shared &= match >= 0
        self.rois = np.flatnonzero(shared)
        if not shared.all():
            notes.append(
                f"{self.name}: {len(self.rois)} of {len(shared)} ROIs were found in all of its "
                "sessions. `rigctl rois --register` gives sessions the same ROIs."
            )
        self.times_s = self.first.arrays["times_s"]
        self.stimuli: dict[_Key, Stimulus] = {}
        self._days: dict[_Key, list[tuple[int, Array, Array]]] = defaultdict(list)
        halves = []
        for results, match in matched:
            arrays, rois = dict(results.arrays), match[shared]
            dff = arrays["dff"][:, rois]
            if level and len(matched) > 1:
                dff = without_shared_noise(dff, np.isnan(arrays["latency_s"][:, rois]))
            if not np.array_equal(times_s := arrays["times_s"], self.times_s):
                dff = np.apply_along_axis(partial(np.interp, self.times_s, times_s), 2, dff)
            halves.append(arrays["halves"][:, arrays["n_trials"] > 1][..., rois].swapaxes(1, 2))
            for k, stored in enumerate(results.summary["stimuli"]):
                self.stimuli.setdefault(key := _key(stimulus := Stimulus(**stored)), stimulus)
                self._days[key].append(
                    (arrays["n_trials"][k], dff[k], arrays["latency_s"][k, rois])
                )
        self.halves = np.concatenate(halves, axis=2)
        self.odors = {odor for odor, _ in self.stimuli}

    def animal(self, odors: list[Odor], settings: AnalysisSettings) -> Animal:
        shape = len(self.rois), len(odors), max(len(odor.at) for odor in odors)
        latency_s = np.full(shape, np.nan)
        dff = np.full((*shape, len(self.times_s)), np.nan, dtype=np.float32)
        for k, odor in enumerate(odors):
            for level, strength in enumerate(odor.at):
                if days := self._days.get((odor.name, strength)):
                    n_trials, traces, onsets = (np.array(part) for part in zip(*days, strict=True))
                    dff[:, k, level] = np.average(traces, axis=0, weights=n_trials)
                    latency_s[:, k, level] = median_latency(onsets.repeat(n_trials, axis=0))
        amplitude = amplitudes(dff, self.times_s, smoothed=not options(settings).published)
        averaged_s = self._averaged(dff, settings.glomeruli)
        return Animal(self.name, amplitude, latency_s, averaged_s, self.rois)

    def _averaged(self, dff: Array, settings: GlomeruliSettings) -> Array | None:
        """The paper's odor-space rule averages the concentrations' traces, and then crosses."""
        if settings.method not in ("published", "osm"):
            return None
        means = np.nanmean(dff, axis=2).swapaxes(0, 1)
        rule = settings.model_dump(include={"method", "window_s", "interpolate"})
        rule["centre"] = glomeruli.centre_of(means, settings.centring)
        return np.array([glomeruli.latencies(m[None], self.times_s, **rule) for m in means]).T

    @property
    def where(self) -> Array | None:
        return None if (rois := self.first.arrays.get("rois")) is None else centres(rois)


def _dataset(names: set[str], mice: list[_Mouse], settings: AnalysisSettings) -> Dataset:
    given = defaultdict(list)
    for mouse in mice:
        for (name, _), stimulus in mouse.stimuli.items():
            given[name].append(stimulus)
    odors = [_odor(given[name]) for name in names]
    odors.sort(key=lambda odor: (bool(odor.parts), odor.chemical_class or "", odor.name))
    study = Study([mouse.animal(odors, settings) for mouse in mice], odors, options(settings))
    first, (k, name) = mice[0].first.arrays, mice[0].first.summary["example"]
    example = Example(name, first["times_s"], first["dff"][k], first.get("map"), mice[0].where)
    return Dataset(study, [m.where for m in mice], example, [m.halves for m in mice])


def _odor(stimuli: list[Stimulus]) -> Odor:
    first, rising = stimuli[0], sorted(stimuli, key=lambda s: (s.ppm or 0, s.dilution or 0))
    parts = tuple(sorted(first.shares, key=str.casefold)) if first.mixed_with else ()
    return Odor(
        first.identity,
        next((s.chemical_class.casefold() for s in stimuli if s.chemical_class), None),
        tuple(dict.fromkeys(stimulus.strength for stimulus in rising)),
        parts,
        first.shares[parts[1]] if parts else 0.5,
    )


def _key(stimulus: Stimulus) -> _Key:
    return stimulus.identity, stimulus.strength
