"""Rigid motion correction. A shift is how far the tissue has moved, as (rows, columns)."""

import numpy as np
from scipy import fft
from scipy.linalg.blas import saxpy

from rigctl.core.arrays import Array

_REACH = 0.08  # of the field, each way
_LEAST_SIDE = 32
_FINE_PX, _COARSE_PX = 0.8, 4  # the band of detail that is matched, in binned pixels
_LEAST_AGREEMENT = 0.6


def _binning(side_px: int) -> int:
    if side_px < 192:
        return 1
    if side_px < 384:
        return 2
    return 4 * max(1, side_px // 768)


class Tracker:
    """Finds each frame's shift from a template, by their cross-correlation."""

    def __init__(self, template: Array) -> None:
        side = min(template.shape)
        self._factor = _binning(side)
        small = self._binned(template)
        self._size = rows, columns = [fft.next_fast_len(n, real=True) for n in small.shape]
        squares = np.add.outer(fft.fftfreq(rows) ** 2, fft.rfftfreq(columns) ** 2) * 2 * np.pi**2
        fine, detail = np.exp(-squares * _FINE_PX**2), 1 - np.exp(-squares * _COARSE_PX**2)
        reach = max(4, round(_REACH * min(small.shape)))
        # Only the template is tapered. A window on the frame too would pull shifts towards 0.
        taper = np.zeros(self._size, np.float32)
        taper[: small.shape[0], : small.shape[1]] = np.outer(
            *(_taper(n, reach // 2) for n in small.shape)
        )
        sharp = fft.irfft2(self._spectrum(small) * detail, self._size) * taper
        self._kernel = np.conj(fft.rfft2(sharp) * detail * fine**2).astype(np.complex64)
        self._near = np.arange(-reach - 1, reach + 2)
        self._own, self._own_height = self._peak(small)

    def __call__(self, frame: Array) -> Array:
        """No shift is given for a frame that does not show the template, as in the dark."""
        shift, height = self._peak(self._binned(frame))
        seen = height > 0.1 * self._own_height
        return np.asarray((shift - self._own) * self._factor * seen)

    def _binned(self, frame: Array) -> Array:
        k = self._factor
        rows, columns = (n // k for n in frame.shape)
        image = np.asarray(frame[: rows * k, : columns * k], np.float32)
        ones = np.ones(k, np.float32)
        return image if k == 1 else (ones @ image.reshape(rows, k, -1)).reshape(rows, -1, k) @ ones

    def _spectrum(self, small: Array) -> Array:
        lacking = [(0, n - had) for n, had in zip(self._size, small.shape, strict=True)]
        padded = np.pad(small, lacking, "edge") if any(n for _, n in lacking) else small
        spectrum: Array = fft.rfft2(padded)
        return spectrum

    def _peak(self, small: Array) -> tuple[Array, float]:
        product = self._spectrum(small)
        product *= self._kernel
        rows = fft.ifft(product, axis=0, overwrite_x=True)[self._near]
        near = fft.irfft(rows, self._size[1])[:, self._near]
        row, column = divmod(int(near[1:-1, 1:-1].argmax()), len(near) - 2)
        around = near[row : row + 3, column : column + 3].astype(np.float64)
        whole, height = self._near[[row + 1, column + 1]].astype(float), float(around[1, 1])
        if not height > 0:
            return np.zeros(2), 0.0
        # The peak is nearly Gaussian, so its logarithm is nearly a paraboloid.
        (a, b, c), (d, e, f), (g, h, i) = np.log(np.maximum(around, 0.02 * height)).tolist()
        y, x, yy, xx = (h - b) / 2, (f - d) / 2, b - 2 * e + h, d - 2 * e + f
        xy = (a - c - g + i) / 4
        if (size := yy * xx - xy**2) <= 0:
            return whole, height
        return whole + np.clip([(xy * x - xx * y) / size, (xy * y - yy * x) / size], -1, 1), height


def template_of(frames: Array) -> tuple[Array, bool]:
    """The sharp mean of some frames, and whether it has detail enough to track."""
    from scipy.ndimage import gaussian_filter

    mean = frames.mean(axis=0, dtype=np.float32)
    if min(mean.shape) < _LEAST_SIDE or len(frames) < 2:
        return mean, False
    halves = [frames[k::2].mean(axis=0, dtype=np.float32) for k in (0, 1)]
    one, other = ((gaussian_filter(h, 1) - gaussian_filter(h, 4))[8:-8, 8:-8] for h in halves)
    agreement = np.sum(one * other) / max(float(np.sqrt(np.sum(one**2) * np.sum(other**2))), 1e-30)
    if agreement < _LEAST_AGREEMENT or one.std() < 1e-3 * abs(mean.mean()):
        return mean, False
    track, total = Tracker(mean), np.zeros_like(mean)
    for frame in frames:
        total += undo(frame, track(frame), mean)
    return total / len(frames), True


def undo(frame: Array, shift: Array, template: Array) -> Array:
    """The frame moved back. What has left the field is the template, changed as its neighbours."""
    image = np.asarray(frame, np.float32)
    if not shift.any():
        return image
    (down, right), (height, width) = np.rint(shift).astype(int).tolist(), image.shape
    # Three taps keep edges as sharp at every fraction. Two would turn movement into signal.
    vertical, horizontal = (
        [t * (t - 1) / 2, 1 - t * t, t * (t + 1) / 2] for t in (shift - (down, right)).tolist()
    )
    top, bottom = max(0, 1 - down), min(height, height - 1 - down)
    left, stop = max(0, 1 - right), min(width, width - 1 - right)
    flat, out = image.ravel(), np.empty_like(image)
    first, n = top * width + left, (bottom - top - 1) * width + stop - left
    middle, target = first + down * width + right - 1, out.ravel()[first : first + n]
    rows = flat[middle : middle + n + 2] * vertical[1]
    for tap, start in ((vertical[0], middle - width), (vertical[2], middle + width)):
        saxpy(flat[start : start + n + 2], rows, a=tap)
    np.multiply(rows[1:-1], horizontal[1], out=target)
    saxpy(rows[:-2], target, a=horizontal[0])
    saxpy(rows[2:], target, a=horizontal[2])
    for moved, rest, low, high in (
        (out[top:bottom].T, template[top:bottom].T, left, stop),
        (out, template, top, bottom),
    ):
        moved[:low] = rest[:low] + (moved[low] - rest[low])
        moved[high:] = rest[high:] + (moved[high - 1] - rest[high - 1])
    return out


def _taper(n: int, margin: int) -> Array:
    inside = np.minimum(np.arange(n), np.arange(n)[::-1]) - margin
    return np.asarray(np.sin(np.clip(inside / max(4, n // 12), 0, 1) * np.pi / 2) ** 2)
