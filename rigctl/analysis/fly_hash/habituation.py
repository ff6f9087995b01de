"""Habituation as a negative image: inhibition that learns an odor, and is taken from the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from rigctl.core.arrays import Array, finite, pearson, positive
from rigctl.errors import InputError

from .hashing import FlyHash, overlaps

if TYPE_CHECKING:
    import pandas

ALPHA, BETA, TARGET_SHARE = 0.05, 0.01, 0.2
_LEAST_DEPTH = 0.1
_MOST_BACKGROUNDS, _MOST_TARGETS = 120, 120


class Habituation:
    """Inhibition w that learns an odor s.

    In each step, x = max(s - w, 0) passes on, and w becomes (1 - beta) w + alpha x.

    Parameters
    ----------
    n_inputs : int
        Receptors or glomeruli.
    alpha : float
        The rate of learning, per step.
    beta : float
        The rate of recovery, per step.
    """

    def __init__(self, n_inputs: int, *, alpha: float = ALPHA, beta: float = BETA) -> None:
        if not (alpha > 0 and beta > 0 and alpha + beta <= 1):
            raise InputError(
                f"alpha and beta must be positive and sum to 1 at most, not {alpha} and {beta}."
            )
        self.alpha, self.beta, self.weights = alpha, beta, np.zeros(n_inputs)

    def respond(self, s: ArrayLike) -> Array:
        """What passes on of one odor or of several, without learning from them.

        Parameters
        ----------
        s : array
            An odor: its response in each input.
        """
        passed: Array = np.maximum(np.asarray(s) - self.weights, 0)
        return passed

    def present(self, s: ArrayLike, steps: float = 1) -> None:
        """Learn an odor.

        Parameters
        ----------
        s : array
            Its response in each input. Clean air is 0.
        steps : float
            For how long. It may be a fraction, or infinite.
        """
        odor, w = np.maximum(s, 0), self.weights
        # A weight above its input only decays, until it has fallen to it.
        with np.errstate(divide="ignore", invalid="ignore"):
            falling = np.ceil(np.log(odor / w) / np.log1p(-self.beta))
            falling = np.minimum(np.where(w > odor, falling, 0), steps)
            rest = np.where(falling < steps, steps - falling, 0)
        limit = odor * self.alpha / (self.alpha + self.beta)
        left = max(1 - self.alpha - self.beta, 0) ** rest
        self.weights = limit + (w * (1 - self.beta) ** falling - limit) * left

    def threshold(self, fly: FlyHash, s: ArrayLike) -> float:
        """Twice the drive that odor `s` gives the average cell once habituation is complete.

        Parameters
        ----------
        fly : FlyHash
        s : array
            An odor: its response in each input.
        """
        left = self.beta / (self.alpha + self.beta)
        return float(2 * left * fly.fan_in * np.maximum(s, 0).mean())


def mixture_trials(
    x: ArrayLike,
    *,
    seed: int,
    alpha: float = ALPHA,
    beta: float = BETA,
    share: float = TARGET_SHARE,
) -> pandas.DataFrame:
    """Each odor as the background, before and after full habituation to it.

    Odors are (odor, input), cut at 0 and scaled to one mean. Each other odor in turn is the
    target, and makes up `share` of a mixture. A row holds means over targets:

    - `with_target`, `with_background`: the overlap of the mixture's tag with that odor's usual tag.
    - `target_named`: how often the target's is the nearest tag of all.
    - `mixture_cells`, `background_cells`: the sizes of their tags.
    - `similar_pair`: the overlap between the two odors that are most like the background.
    """
    import pandas

    if not 0 < share < 1:
        raise InputError(f"The target's share must lie between 0 and 1, not {share}.")
    given = np.maximum(finite("x", x, 2), 0)
    kept = np.flatnonzero(np.ptp(given, axis=1) > 0)
    if len(kept) < 3:
        raise InputError(f"Mixtures need 3 odors that excite some input, but {len(kept)} do.")
    odors = given[kept] / given[kept].mean(axis=1, keepdims=True)
    fly, rng = FlyHash(odors.shape[1], seed=seed), np.random.default_rng(seed)
    usual, rows = fly.tags(odors), []
    for k in np.sort(rng.permutation(len(odors))[:_MOST_BACKGROUNDS]):
        others = np.delete(np.arange(len(odors)), k)
        targets = rng.permutation(others)[:_MOST_TARGETS]
        pair = others[np.argsort(-overlaps(usual[[k]], usual[others])[0], kind="stable")[:2]]
        stimuli = np.vstack([(1 - share) * odors[k] + share * odors[targets], odors[[k, *pair]]])
        model = Habituation(odors.shape[1], alpha=alpha, beta=beta)
        for state in ("before", "after"):
            tags = fly.tags(model.respond(stimuli), threshold=model.threshold(fly, odors[k]))
            alike = overlaps(tags[:-3], usual)
            own, best = alike[np.arange(len(targets)), targets], alike.max(axis=1)
            named = (own == best) * (best > 0) / np.sum(alike == best[:, None], axis=1)
            rows.append(
                {
                    "background": kept[k],
                    "state": state,
                    "with_target": own.mean(),
                    "with_background": alike[:, k].mean(),
                    "target_named": named.mean(),
                    "mixture_cells": tags[:-3].sum(axis=1).mean(),
                    "background_cells": tags[-3].sum(),
                    "similar_pair": overlaps(tags[-2:-1], tags[-1:])[0, 0],
                }
            )
            model.present(odors[k], np.inf)
    return pandas.DataFrame(rows)


@dataclass(frozen=True)
class Exposure:
    """Odor at the nose, and the (input,) response as it began, if that may be fitted."""

    stimulus: str
    start_s: float
    stop_s: float
    response: Array | None = None


@dataclass(frozen=True)
class HabituationFit:
    alpha: float
    beta: float
    log_errors: Array
    """The standard errors of their natural logarithms, with each exposure as one observation."""
    depth: float
    """The largest share of a response that the fit takes away."""
    patterns: dict[str, Array]
    """Each stimulus's response with no habituation."""
    predicted: Array
    """(exposure, input), also for exposures that were not fitted."""

    @property
    def determined(self) -> bool:
        """Whether the errors are under half the rates, and the fit holds any habituation."""
        return bool(self.log_errors.max() < 0.5 and self.depth > _LEAST_DEPTH)


def fit_habituation(exposures: Sequence[Exposure], *, step_s: float = 1.0) -> HabituationFit:
    """The two rates for each `step_s`, by least squares. Exposures are in order, from rest."""
    from scipy.optimize import least_squares
    from scipy.special import expit

    positive("step_s", step_s)
    fitted = [k for k, exposure in enumerate(exposures) if exposure.response is not None]
    names = list(dict.fromkeys(exposure.stimulus for exposure in exposures))
    if missing := set(names) - {exposures[k].stimulus for k in fitted}:
        raise InputError(f'There is no response to "{min(missing)}" to fit.')
    if len(fitted) < len(names) + 4:
        raise InputError(f"The two rates need {len(names) + 4} responses, not {len(fitted)}.")
    observed = finite("responses", np.array([exposures[k].response for k in fitted]), 2)
    observed = observed / (scale := np.abs(observed).max() or 1.0)
    which = [names.index(exposure.stimulus) for exposure in exposures]
    times = np.array([(exposure.start_s, exposure.stop_s) for exposure in exposures])
    if (steps := np.diff(times.ravel(), prepend=times[0, 0]) / step_s).min() < 0:
        raise InputError("The exposures must be in order of time, and not overlap.")

    def play(patterns: Array, alpha: float, beta: float) -> Array:
        model, responses = Habituation(patterns.shape[1], alpha=alpha, beta=beta), []
        for k, (pause, length) in zip(which, steps.reshape(-1, 2), strict=True):
            model.weights *= (1 - beta) ** pause
            responses.append(model.respond(patterns[k]))
            model.present(patterns[k], length)
        return np.array(responses)

    def solve(free: Array) -> tuple[float, float, Array, Array]:
        total, split = expit(free)
        alpha, beta = total * split, total * (1 - split)
        # Responses are linear in the patterns, except where inhibition outweighs an odor.
        probes = 1 + np.eye(len(names), len(names) + 1) * 1e-4
        slopes = play(probes, alpha, beta)[fitted]
        inverse = np.linalg.pinv((slopes[:, :-1] - slopes[:, -1:]) / 1e-4)
        patterns = inverse @ observed
        for _ in range(4):
            patterns = np.maximum(patterns, 0)
            patterns += inverse @ (observed - play(patterns, alpha, beta)[fitted])
        return alpha, beta, patterns, play(patterns, alpha, beta)

    def misfit(free: Array) -> Array:
        errors: Array = (solve(free)[3][fitted] - observed).ravel()
        return errors

    starts = [np.array([total, 1.0]) for total in (-7, -5, -3, -1, 1)]
    start = min(starts, key=lambda free: float(np.sum(misfit(free) ** 2)))
    best = least_squares(misfit, start, bounds=(-14, 8), diff_step=[1e-4] * 2, max_nfev=40)
    alpha, beta, patterns, predicted = solve(best.x)

    # A whole trial's responses rise and fall together, so its inputs are not independent.
    slope = np.asarray(best.jac)
    by_exposure = (slope * best.fun[:, None]).reshape(*observed.shape, 2).sum(axis=1)
    total, split = expit(best.x)
    to_logs = np.array([[1 - total, 1 - split], [1 - total, -split]])
    influence = by_exposure @ np.linalg.pinv(slope.T @ slope) @ to_logs.T
    log_errors = np.sqrt(np.sum(influence**2, 0) * len(fitted) / (len(fitted) - len(names) - 2))
    at_rest = np.maximum(patterns[which], 0).sum(axis=1)
    depth = float(np.max((at_rest - predicted.sum(axis=1)) / np.maximum(at_rest, 1e-12)))
    found = dict(zip(names, scale * patterns, strict=True))
    return HabituationFit(float(alpha), float(beta), log_errors, depth, found, scale * predicted)


def score_prediction(before: Array, predicted: Array, recorded: Array) -> dict[str, float]:
    """How well a response after habituation was predicted, beside two guesses with no model.

    One guess is the response `before`, and the other is its best scaling. Each array has a value
    for each ROI, and the errors are in their unit.
    """
    scaled = before * (before @ recorded) / (before @ before)
    guesses = {"rmse": predicted, "rmse_unchanged": before, "rmse_scaled": scaled}
    errors = {key: float(np.sqrt(np.mean((g - recorded) ** 2))) for key, g in guesses.items()}
    return {"correlation": pearson(predicted, recorded), **errors}
