"""Learns what the spikes of a sensillum look like, and tells them apart.

A spike's size is regressed on the firing around it, so a shrunken A spike is not taken for B.
"""

from dataclasses import dataclass

import numpy as np

from rigctl.core.arrays import Array

# Firing is measured in units of 200 Hz, over these times before a spike and after it.
_BEFORE_S, _AFTER_S = np.array([0.012, 0.06, 0.3]), 0.012
HISTORY_S = 1.5
_EXPECTED_SHRINKAGE = np.array([0, 0, -0.2, 0, 0, -0.15])
_STRAYS = 0.1  # the share of events that fit no unit, such as overlaps
_PACES_HZ = (25, 50, 100)
_LEAST_SD = 0.04


@dataclass(frozen=True)
class Unit:
    template: Array
    weights: Array
    doubt: Array
    """The covariance of the weights: it widens the range of sizes at rates not yet seen."""
    sd: float
    shares: Array
    """Of all spikes, at each pace of firing. The unit that the odor drives gains as it rises."""

    def expect(self, firing: Array) -> tuple[Array, Array]:
        """The mean and variance of a spike's size."""
        mean = np.maximum(firing @ self.weights, 0.25 * self.weights[0])
        return mean, self.sd**2 + np.sum(firing @ self.doubt * firing, axis=1)


def firing_about(times_s: Array, others_s: Array) -> Array:
    """The regressors for each spike's size, from the spikes of both units."""
    ago = times_s[:, None] - others_s
    past, future = np.where(ago > 1e-3, ago, np.inf), np.where(ago < -1e-3, -ago, np.inf)
    rates = [np.exp(-past / tau).sum(axis=1) / tau / 200 for tau in _BEFORE_S]
    rates.append(np.exp(-future / _AFTER_S).sum(axis=1) / _AFTER_S / 200)
    return np.column_stack([np.ones(len(times_s)), *rates, np.sqrt(rates[1])])


def common_shape(snippets: Array, before: Array | None) -> Array:
    """The waveform that most of the large snippets share, at unit norm."""
    norms = np.linalg.norm(snippets, axis=1)
    shapes, weights = snippets / norms[:, None], np.minimum(norms, np.quantile(norms, 0.75)) ** 2
    alike = shapes @ shapes.T > 0.75
    support = alike @ weights
    if before is not None:
        support *= 1 + 0.5 * (shapes @ before > 0.75)  # or equal lobes would take turns
    return _unit_norm((alike[support.argmax()] * weights) @ shapes)


def learn(snippets: Array, firing: Array, shape: Array, max_units: int) -> list[Unit]:
    """A, and B too if the sizes fall into two groups even while the sensillum is calm."""
    sizes, busy = snippets @ shape, firing[:, 2] + 0.5 * np.minimum(firing[:, 4], 1)
    calm = np.exp(-((np.maximum(busy - np.quantile(busy, 0.05), 0) / 0.35) ** 2))
    shares, trusts = np.ones((1, len(sizes))), [np.ones(len(sizes))]
    if max_units > 1 and (parts := _split(sizes, firing, calm, shape)) is not None:
        # B keeps the size that it has in the calm, or it could take in the shrunken A spikes.
        trusts.append(calm)
        a, b = (np.average(sizes, weights=part * calm) for part in parts)
        small = calm * parts[1] + (1 - calm) * (sizes < min(1.25 * b, 0.54 * a))
        shares = np.array([1 - small, small])
    _, units, shares = _mixture(sizes, firing, shares, trusts, shape)
    found = []
    for k, (unit, share, trust) in enumerate(zip(units, shares, trusts, strict=True)):
        # The common shape counts as a few spikes, which steadies the template of a rare unit.
        template = _unit_norm(share * trust @ snippets + 5 * unit.weights[0] * shape)
        found.append(_regress(snippets @ template, firing, share, trust, k, template))
    return found


def label(
    snippets: Array, firing: Array, units: list[Unit], noise: float, rate_hz: float
) -> tuple[Array, Array, Array]:
    """For each snippet and unit, its spike's offset in samples and size, which is 0 if it has none.

    Also the energy that these leave unexplained. Snippets are longer than the templates.
    """
    n, reach = len(snippets), (snippets.shape[1] - len(units[0].template)) // 2
    banks = [_shifted(unit.template, reach) for unit in units]
    matches = [snippets @ bank.T for bank in banks]
    means, variances = zip(*(unit.expect(firing) for unit in units), strict=True)
    # No template is exact, so a large spike counts as noisier.
    blur = noise**2 + (0.04 * matches[0][:, reach]) ** 2
    pulls = [blur / np.maximum(variance - noise**2, variance / 4) for variance in variances]
    near = np.arange(-(jitter := min(round(0.0003 * rate_hz), reach)), jitter + 1) + reach
    rows, odds = np.arange(n), np.log([unit.shares[_pace(firing)] for unit in units])
    offsets, sizes, scores = (np.zeros((n, len(units))) for _ in range(3))
    costs = [p * m**2 + blur * np.log1p(1 / p) for p, m in zip(pulls, means, strict=True)]
    pulled = [c + (p * m)[:, None] for c, p, m in zip(matches, pulls, means, strict=True)]
    for k, match in enumerate(matches):
        at = near[match[:, near].argmax(axis=1)]
        offsets[:, k], sizes[:, k] = at - reach, match[rows, at]
        gain = pulled[k][rows, at] ** 2 / (1 + pulls[k]) - costs[k]
        scores[:, k] = gain / (2 * blur) + odds[k]
    sizes *= np.arange(len(units)) == scores.argmax(axis=1)[:, None]
    if len(units) == 2:
        # A B spike may hide in an A spike. Try it at each lag, where one spike fits badly.
        cross = banks[0][near] @ banks[1].T
        hidden = matches[1] - sizes[:, :1] * cross[offsets[:, 0].astype(int) + jitter]
        large = sizes[:, 0] > means[0] + 0.4 * means[1]
        for i in np.flatnonzero(
            (sizes[:, 0] > 0) & (large | (hidden.max(axis=1) > 0.3 * means[1]))
        ):
            u, v, p, q = pulled[0][i, near, None], pulled[1][i], 1 + pulls[0][i], 1 + pulls[1][i]
            a, b = np.array([q * u - cross * v, p * v - cross * u]) / (p * q - cross**2)
            j, lag = np.unravel_index(np.argmax(gains := a * u + b * v), gains.shape)
            chance = np.log(10 * 0.0002)  # of B, at 10 Hz, falling on one lag
            score = (gains[j, lag] - costs[0][i] - costs[1][i]) / (2 * blur[i]) + chance
            if score + odds[0][i] > scores[i].max() and b[j, lag] > 0.5 * means[1][i]:
                offsets[i], sizes[i] = (j - jitter, lag - reach), (a[j, lag], b[j, lag])
    offsets = offsets.astype(int)
    fitted = sum(sizes[:, k, None] * bank[offsets[:, k] + reach] for k, bank in enumerate(banks))
    return offsets, sizes, np.sum((snippets - fitted)[:, reach:-reach] ** 2, axis=1)


def _split(sizes: Array, firing: Array, calm: Array, shape: Array) -> Array | None:
    """Each spike's share in A and in B, if the calm spikes come in two distinct sizes."""
    best, shares = _mixture(sizes, firing, np.ones((1, len(sizes))), [calm], shape)[0] + 5, None
    top, highest = np.quantile(sizes[calm > 0.5], [0.8, 0.98])
    cuts = {np.sum(sizes[calm > 0.5] < cut): cut for cut in (0.55 * top, 0.8 * top, 0.7 * highest)}
    for n, cut in cuts.items():
        if not 2 <= n <= np.sum(calm > 0.5) - 2:
            continue
        start = np.array([sizes >= cut, sizes < cut], dtype=float)
        score, two, parts = _mixture(sizes, firing, start, [calm, calm], shape)
        counts = parts @ calm
        if score < best or counts.min() < max(2, 0.015 * calm.sum()):
            continue
        a, b = (np.average(unit.expect(firing)[0], weights=parts[1] * calm) for unit in two)
        distinct = a - b > max(0.2 * a, 1.7 * (two[0].sd + two[1].sd))
        # Artifacts form a group too, but a scattered one. So do the first spikes of A's bursts.
        calm_a, calm_b = parts @ calm**2 / counts
        if distinct and two[1].sd < 1.5 * two[0].sd and calm_b > 0.6 * calm_a:
            best, shares = score, parts
    return shares


def _mixture(
    sizes: Array, firing: Array, shares: Array, trusts: list[Array], shape: Array
) -> tuple[float, list[Unit], Array]:
    """Expectation-maximisation from `shares`. Gives the log-likelihood, units and new shares."""
    stray, pace = _STRAYS / (1.5 * np.quantile(sizes, 0.9)), _pace(firing)
    for _ in range(5):
        units = [_regress(sizes, firing, shares[k], t, k, shape) for k, t in enumerate(trusts)]
        means, variances = np.array([unit.expect(firing) for unit in units]).transpose(1, 0, 2)
        density = np.exp(-((sizes - means) ** 2) / (2 * variances)) / np.sqrt(2 * np.pi * variances)
        density *= [unit.shares[pace] for unit in units]
        total = density.sum(axis=0) + stray
        shares = density / total
    return float(trusts[0] @ np.log(total)), units, shares


def _regress(
    sizes: Array, firing: Array, share: Array, trust: Array, k: int, template: Array
) -> Unit:
    """Unit `k`, from each spike's `share` in it, and the `trust` in its size."""
    own, every = (np.bincount(_pace(firing), w, len(_PACES_HZ) + 1) for w in (share, None))
    b = np.array([0.5, 0.3, 0.15, 0.07])  # until the spikes say otherwise
    share = share * trust + 1e-9
    level = np.average(sizes, weights=share)
    expected = level * _EXPECTED_SHRINKAGE * (k == 0)
    expected[0] = np.average(sizes - firing @ expected, weights=share)
    firmness = 1 / (level * np.array([1, *[0.03 if k else 0.12] * (firing.shape[1] - 1)])) ** 2
    weighted, weights = firing.T * share, expected
    for _ in range(2):
        squares = share @ (sizes - firing @ weights) ** 2 + (0.15 * level) ** 2
        sd = max(np.sqrt(squares / (share.sum() + 1)), _LEAST_SD * level)
        doubt = np.linalg.inv(weighted @ firing / sd**2 + np.diag(firmness))
        weights = doubt @ (weighted @ sizes / sd**2 + firmness * expected)
    return Unit(template, weights, doubt, float(sd), (own + 8 * (b if k else 1 - b)) / (every + 8))


def _pace(firing: Array) -> Array:
    return np.digitize(200 * firing[:, 2], _PACES_HZ)


def _shifted(template: Array, reach: int) -> Array:
    padded = np.pad(template, 2 * reach)
    windows = np.lib.stride_tricks.sliding_window_view(padded, len(template) + 2 * reach)
    return np.ascontiguousarray(windows[::-1])


def _unit_norm(values: Array) -> Array:
    return np.asarray(values / np.linalg.norm(values))
