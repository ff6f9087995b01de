"""Motion correction and ROI traces."""

import cv2
import numpy as np
from scipy import fft, ndimage
from skimage.registration import phase_cross_correlation

from rigctl.analysis.imaging import motion, rois
from rigctl.core.threads import one_thread

from . import RNG, race

SIDE, FRAMES, ROIS = 512, 50, 500


def movie():
    """Smooth texture, moved exactly by the Fourier theorem, with shot noise."""
    wide = ndimage.gaussian_filter(RNG.standard_normal((SIDE + 64,) * 2), 3, mode="wrap")
    spectrum, shifts = fft.fft2(400 + 60 * wide / wide.std()), RNG.uniform(-5, 5, (FRAMES, 2))
    template, *moved = (
        fft.ifft2(ndimage.fourier_shift(spectrum, shift)).real[32:-32, 32:-32]
        for shift in [(0, 0), *shifts]
    )
    return template.astype(np.float32), RNG.poisson(moved).astype(np.uint16), shifts


@one_thread()  # as in the analysis process, and for the peers too
def main():
    labels = np.zeros((SIDE, SIDE), int)
    for row, column in RNG.uniform(0, SIDE, (ROIS, 2)):
        labels = rois.with_disc(labels, row, column, 14)
    (template, frames, true), index = movie(), rois.ids(labels)
    track, means, found = motion.Tracker(template), rois.RoiMeans(labels), {}
    window = cv2.createHanningWindow((SIDE, SIDE), cv2.CV_32F)
    spectrum = fft.fft2((template - template.mean()) * window)
    cv2.setNumThreads(1)

    def ours(frame):
        image = frame.astype(np.float32)
        means(motion.undo(image, shift := track(image), template))
        return shift

    def skimage(frame):
        # Windowed and without normalisation: its defaults are a pixel off on smooth images.
        moving = fft.fft2((frame - frame.mean()).astype(np.float32) * window)
        options = {"space": "fourier", "upsample_factor": 20, "normalization": None}
        back = phase_cross_correlation(spectrum, moving, **options)[0]
        ndimage.mean(ndimage.shift(frame.astype(np.float32), back, order=1), labels, index)
        return -back

    def opencv(frame):
        return cv2.phaseCorrelate(template.copy(), frame.astype(np.float32), window)[0][::-1]

    def over_frames(work):
        return lambda: found.update({work.__name__: [work(frame) for frame in frames]})

    name = f"Shifts, and means of {len(index)} ROIs, in {FRAMES} frames of {SIDE} x {SIDE}"
    race(name, over_frames(ours), "scikit-image and ndimage", over_frames(skimage))
    race(name, over_frames(ours), "OpenCV, for the shifts alone,", over_frames(opencv))
    for name, shifts in found.items():
        print(f"  RMS error, {name}: {np.sqrt(np.mean(np.sum((shifts - true) ** 2, 1))):.3f} px")
