"""Puts together the responses of one animal from several trials and sessions."""

import numpy as np

from rigctl.core.arrays import Array

_LEAST_SILENT_STIMULI = 3


def without_shared_noise(dff: Array, silent: Array) -> Array:
    """Subtract each ROI's mean over the stimuli that it does not respond to.

    A session's stimuli share the noise of its blanks, which would give the receptor space an
    extra axis. An ROI with fewer than three such stimuli stays as it is.

    Parameters
    ----------
    dff : array of (stimulus, roi, time)
        One session's mean dF/F.
    silent : bool array of (stimulus, roi)
        Where the ROI does not respond.
    """
    n_silent = silent.sum(axis=0)
    weights = np.where(n_silent >= _LEAST_SILENT_STIMULI, silent / np.maximum(n_silent, 1), 0)
    cleaned: Array = dff - np.einsum("sr,srt->rt", weights, dff)
    return cleaned


def median_latency(latency_s: Array) -> Array:
    """The median over trials, in seconds. It is NaN unless at least half of them responded.

    Parameters
    ----------
    latency_s : array of (trial, ...)
        NaN means no response, which counts as the latest.
    """
    if not len(latency_s):
        return np.full(latency_s.shape[1:], np.nan)
    middle: Array = np.sort(latency_s, axis=0)[(len(latency_s) - 1) // 2]
    return middle
