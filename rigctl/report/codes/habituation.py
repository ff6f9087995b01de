"""The two rates of habituation, fitted to a session, and their prediction of the mixture."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np
import pandas

from rigctl.analysis.fly_hash import Exposure, FlyHash, fit_habituation, overlaps
from rigctl.analysis.fly_hash.habituation import score_prediction
from rigctl.core.arrays import Array
from rigctl.errors import InputError
from rigctl.model.trial_marks import HabituationMark
from rigctl.report.items import Finding, Item, Missing, Plot, Table
from rigctl.report.style import BLUE, GREEN, GREY, ORANGE, RED, grid
from rigctl.storage.session import Session

from .amplitudes import by_trial

_ROLES = {"background": BLUE, "target": GREEN, "mixture": ORANGE}


def items(session: Session) -> Iterator[Item]:
    settings, measured, starts_s = session.settings.hash, by_trial(session), _starts_s(session)
    # A trial that does not count still habituates.
    marks = {t.index: mark for t in session.trials if (mark := HabituationMark.of(t))}
    trials = [t for t in session.trials if t.index in marks and t.odor_on_s is not None]
    after = [k for k, t in enumerate(trials) if marks[t.index].is_held_out and t.index in measured]
    exposures = [
        Exposure(
            marks[trial.index].role,
            starts_s[trial.segment] + (trial.odor_on_s or 0),
            starts_s[trial.segment] + (trial.odor_off_s or trial.stop_s),
            None if k in after else measured.get(trial.index),
        )
        for k, trial in enumerate(trials)
    ]
    try:
        fit = fit_habituation(exposures, step_s=settings.step_s)
    except InputError as error:
        yield Missing(f"Habituation cannot be fitted. {error}")
        return
    if silent := [role for role in _ROLES if not np.any(fit.patterns.get(role, 0))]:
        yield Missing(f"Habituation cannot be fitted. No ROI responded to the {silent[0]}.")
        return

    def size(role: str, response: Array) -> float:
        return float(response @ fit.patterns[role] / np.sum(fit.patterns[role] ** 2))

    course = pandas.DataFrame(
        {
            "trial": trial.index,
            "role": exposure.stimulus,
            "stage": marks[trial.index].stage,
            "time_s": exposure.start_s,
            "recorded": size(exposure.stimulus, measured[trial.index]),
            "model": size(exposure.stimulus, predicted),
        }
        for trial, exposure, predicted in zip(trials, exposures, fit.predicted, strict=True)
        if trial.index in measured
    )
    found: dict[str, Any] = {
        "alpha": fit.alpha,
        "beta": fit.beta,
        "alpha_error": fit.alpha * fit.log_errors[0],
        "beta_error": fit.beta * fit.log_errors[1],
        "step_s": settings.step_s,
        "determined": fit.determined,
    }
    text = "The responses do not determine both rates: there is too little habituation or recovery."
    if fit.determined:
        text = (
            f"For each {settings.step_s:g} s, alpha = {fit.alpha:.3g} ± {found['alpha_error']:.2g} "
            f"and beta = {fit.beta:.3g} ± {found['beta_error']:.2g}. Endless exposure would leave "
            f"{fit.beta / (fit.alpha + fit.beta):.0%} of the response."
        )
    figure, axes = grid(1, 3 if after else 1, 3.1)
    _course(axes[0, 0], course)
    if after:
        before = [e.response for e in exposures if e.stimulus == "mixture"]
        mixture = {
            "before": np.mean([response for response in before if response is not None], axis=0),
            "predicted": fit.predicted[after].mean(axis=0),
            "recorded": np.mean([measured[trials[k].index] for k in after], axis=0),
        }
        rois = np.flatnonzero(mixture["recorded"])
        scores = _prediction(axes[0, 1], **{key: values[rois] for key, values in mixture.items()})
        found |= {
            "mixture": scores,
            "tags": _tags(axes[0, 2], mixture, fit.patterns, settings.seed),
        }
        text += (
            f" The mixture afterwards, which was not fitted, is predicted with r = "
            f"{scores['correlation']:.2f} and an RMSE of {100 * scores['rmse']:.2f}% dF/F. The "
            f"best mere scaling of the earlier response has {100 * scores['rmse_scaled']:.2f}%."
        )
        yield Table(
            "habituation-mixture", pandas.DataFrame(mixture).rename_axis("roi").reset_index()
        )
    yield Finding("habituation", found, text)
    yield Table("habituation", course)
    yield Plot(
        "habituation",
        figure,
        "Each trial's response (dots) and the model's (lines), as shares of the response at rest. "
        "Ringed trials were left out of the fit; their mean is predicted for each ROI, and its tag "
        "is compared with those of the two odors at rest.",
    )


def _starts_s(session: Session) -> list[float]:
    """Each segment's start. The animal recovers while the recording is stopped."""
    starts_s = [0.0]
    for earlier, later in pairwise(session.segments):
        first, second = (datetime.fromisoformat(s.about["started"]) for s in (earlier, later))
        starts_s.append(starts_s[-1] + max((second - first).total_seconds(), earlier.duration_s))
    return starts_s


def _course(axis: Any, course: pandas.DataFrame) -> None:
    for role, colour in _ROLES.items():
        rows = course[course.role == role]
        axis.plot(rows.time_s, rows.recorded, "o", color=colour, ms=3.5, label=role)
        for _, stage in rows.groupby("stage" if role == "mixture" else "role"):
            axis.plot(stage.time_s, stage.model, color=colour, lw=0.9)
    held = course[course.stage == "after"]
    axis.plot(held.time_s, held.recorded, "o", mfc="none", color="black", ms=7, mew=0.6)
    axis.update_datalim([(0, 0)])
    axis.set(title="Time course", xlabel="Time (s)", ylabel="Share of the response at rest")
    axis.legend(fontsize=8, handletextpad=0)


def _prediction(axis: Any, before: Array, predicted: Array, recorded: Array) -> dict[str, float]:
    axis.plot(100 * before, 100 * recorded, ".", color=GREY, ms=4, label="as before")
    axis.plot(100 * predicted, 100 * recorded, ".", color=RED, ms=5, label="model")
    axis.axline((0, 0), slope=1, color="black", lw=0.6)
    axis.set(title="Mixture afterwards", xlabel="Expected dF/F (%)", ylabel="Recorded dF/F (%)")
    axis.legend(fontsize=8, handletextpad=0)
    return score_prediction(before, predicted, recorded)


def _tags(
    axis: Any, mixture: dict[str, Array], patterns: dict[str, Array], seed: int
) -> dict[str, dict[str, float]]:
    fly, found = FlyHash(len(mixture["before"]), seed=seed), {}
    tags = fly.tags(list(mixture.values()))
    for offset, role in ((-0.2, "background"), (0.2, "target")):
        shared = overlaps(tags, fly.tags(patterns[role]))[:, 0]
        axis.bar(np.arange(3) + offset, shared, 0.4, color=_ROLES[role], label=role)
        found[role] = dict(zip(mixture, shared.tolist(), strict=True))
    axis.set_xticks(range(3), ["Before", "After,\npredicted", "After,\nrecorded"])
    axis.set(title="The mixture's tag", ylabel="Overlap with an odor's tag", ylim=(0, 1.05))
    axis.legend(fontsize=8, ncols=2, loc="upper right")
    return found
