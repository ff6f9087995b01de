"""ROI traces."""

import numpy as np
from scipy import ndimage

from rigctl.analysis import rois

from . import RNG, race


def main():
    labels = np.zeros((512, 512), int)
    for k, (row, column) in enumerate(RNG.integers(0, 492, (250, 2)), 1):
        labels[row : row + 18, column : column + 18] = k
    frames, index = RNG.poisson(400, (50, 512, 512)).astype(np.uint16), np.unique(labels)[1:]
    race(
        "250 ROIs in 50 frames of 512 x 512",
        lambda: rois.RoiMeans(labels)(frames),
        "ndimage",
        lambda: [ndimage.mean(frame, labels, index) for frame in frames],
    )
