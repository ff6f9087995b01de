"""Finding the same glomeruli on another day, when the field lies shifted and turned."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import fft, ndimage, optimize, sparse

from rigctl.core.arrays import Array, pearson
from rigctl.errors import InputError

from . import rois

_ANGLES = np.radians(np.arange(-15, 15.1, 1))
_LEAST_MATCH, _CHANCE_PX = 0.28, 24


@dataclass(frozen=True)
class Pose:
    """Where a reference field lies in another: turned about its middle, then shifted."""

    angle: float
    shift_px: tuple[float, float]
    match: float = 1.0
    """The correlation of the two fields' fine detail."""

    def inverse(self) -> Pose:
        back = -_turn(-self.angle) @ self.shift_px
        return Pose(-self.angle, (back[0], back[1]), self.match)

    def pull(self, other: Array, order: Literal[0, 1] = 0) -> Array:
        """The other field's image, or labels, as they lie in the reference."""
        turn, middle = _turn(self.angle), (np.array(other.shape) - 1) / 2
        offset = middle + self.shift_px - turn @ middle
        pulled: Array = ndimage.affine_transform(other, turn, offset, order=order)
        return pulled


def find_pose(reference: Array, other: Array) -> Pose:
    """From two resting images of one size. Raises InputError if they show different tissue."""
    if reference.shape != other.shape:
        raise InputError(f"the fields differ in size: {reference.shape} and {other.shape} pixels.")
    k = max(1, min(reference.shape) // 128)
    fixed, moving = (_detail(image, k) for image in (reference, other))
    # Each is sampled from its corner, so the middles of the two scales differ.
    off_centre = k * (np.array(fixed.shape) - 1) / 2 - (np.array(reference.shape) - 1) / 2
    size = [fft.next_fast_len(3 * n // 2) for n in fixed.shape]
    spectrum, guesses = fft.rfft2(moving, size), []
    for angle in _ANGLES:
        turned = Pose(-angle, (0, 0)).pull(fixed, order=1)
        matches = fft.irfft2(spectrum * np.conj(fft.rfft2(turned, size)), size)
        peak = np.array(np.unravel_index(matches.argmax(), size))
        guesses.append(
            (matches.max(), angle * len(fixed), *np.where(2 * peak > size, peak - size, peak))
        )

    def mismatch(x: Array) -> float:
        pulled = Pose(x[0] / len(fixed), (x[1], x[2])).pull(moving, order=1)
        seen = pulled != 0
        return -np.nan_to_num(pearson(fixed[seen], pulled[seen])) if seen.mean() > 0.3 else 0.0

    start = np.array(max(guesses)[1:])
    options: Any = {"initial_simplex": start + np.eye(4, 3), "xatol": 0.02}
    best = optimize.minimize(mismatch, start, method="Nelder-Mead", options=options)
    if -best.fun < max(_LEAST_MATCH, _CHANCE_PX / min(fixed.shape)):  # small fields match by chance
        raise InputError(
            f"the resting images do not match (r = {abs(best.fun):.2f}). They must show one bulb "
            "at one magnification, turned by at most 15 degrees."
        )
    angle = float(best.x[0] / len(fixed))
    row, column = (k * best.x[1:] + off_centre - _turn(angle) @ off_centre).tolist()
    return Pose(angle, (row, column), -float(best.fun))


def match_rois(resting: Array, labels: Array, other_resting: Array, other_labels: Array) -> Array:
    """For each ROI, the number of the other field's ROI on the same tissue, or -1."""
    pulled = find_pose(resting, other_resting).pull(other_labels)
    ours, theirs = rois.ids(labels), rois.ids(other_labels)
    both = (labels > 0) & (pulled > 0)
    places = np.searchsorted(ours, labels[both]), np.searchsorted(theirs, pulled[both])
    pairs = sparse.coo_array((np.ones(both.sum()), places), (len(ours), len(theirs)))
    pairs.sum_duplicates()
    mine, other = pairs.coords
    smaller = np.minimum(rois.areas(labels, ours)[mine], rois.areas(other_labels, theirs)[other])
    shares, matched, taken = pairs.data / smaller, np.full(len(ours), -1), set()
    for k in np.argsort(-shares, kind="stable")[: np.sum(shares >= 0.5)]:
        if matched[mine[k]] < 0 and other[k] not in taken:
            matched[mine[k]] = other[k]
            taken.add(other[k])
    return matched


def common_rois(poses: list[Pose], labels: list[Array]) -> list[Array]:
    """Every field's ROIs in each of them, with one id each. `poses` are from the first field.

    An ROI that is less than half in view on any day is left out.
    """
    union = labels[0]
    for pose, own in zip(poses[1:], labels[1:], strict=True):
        union = rois.merged(union, pose.pull(own))
    carried, known = [pose.inverse().pull(union) for pose in poses], rois.ids(union)
    seen = (
        np.min([rois.areas(image, known) for image in carried], axis=0)
        >= rois.areas(union, known) / 2
    )
    return [np.where(np.isin(image, known[seen]), image, 0) for image in carried]


def _turn(angle: float) -> Array:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _detail(image: Array, k: int) -> Array:
    """Vessels and edges, without the lighting, in every k-th pixel."""
    image = np.asarray(image, np.float32)
    detail = ndimage.gaussian_filter(image, k / 2) - ndimage.gaussian_filter(image, 2 * k)
    # Evenly spaced glomeruli look alike in any animal, so no spacing may outweigh the others.
    spectrum = fft.rfft2(small := detail[::k, ::k])
    size = np.abs(spectrum)
    even: Array = fft.irfft2(spectrum / (size + np.median(size) + 1e-30), small.shape)
    return np.asarray(ndimage.gaussian_filter(even, 0.7))
