"""The information in a code, by plain counting and by brute force."""

from itertools import combinations

import numpy as np
from scipy import stats


def information(rows, cuts):
    """H(L) - H(L | M) and H(M), from the joint distribution, with none of rigctl's code."""
    counts = [np.bincount(np.digitize(row, cuts), minlength=len(cuts) + 1) for row in rows]
    joint = np.array([count / count.sum() for count in counts]) / len(rows)
    left = sum(word.sum() * stats.entropy(word, base=2) for word in joint.T if word.any())
    return np.log2(len(rows)) - left, stats.entropy(joint.sum(axis=0), base=2)


def brute_force(rows, n_words, penalty, candidates=None):
    candidates = np.unique(np.concatenate(rows))[1:] if candidates is None else candidates
    codes = (cuts for n in range(n_words) for cuts in combinations(candidates, n))
    return max(np.dot(information(rows, cuts), (1, -penalty)) for cuts in codes)
