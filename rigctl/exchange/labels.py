"""ROIs from a label image."""

from pathlib import Path

import numpy as np

from rigctl.analysis.arrays import Array
from rigctl.errors import InputError
from rigctl.model.settings import AnalysisSettings
from rigctl.storage.session import Session


def read_labels(path: Path, shape: tuple[int, ...]) -> Array:
    from PIL import Image

    place = f"analysis.glomeruli.rois: {path}"
    if not path.is_file():
        raise InputError(f"{place}: there is no such file.")
    try:
        with Image.open(path) as image:
            labels = np.array(image) if image.size[::-1] == tuple(shape) else None
            size = image.size
    except (OSError, Image.DecompressionBombError):
        raise InputError(f"{place} is not a TIFF or PNG image.") from None
    if labels is None:
        raise InputError(
            f"{place} is {size[1]} x {size[0]}, but frames are {shape[0]} x {shape[1]}."
        )
    if labels.ndim != 2 or labels.min() < 0 or (labels % 1).any() or not labels.any():
        raise InputError(
            f"{place} must be greyscale, with 0 outside the ROIs and 1, 2, ... inside."
        )
    return labels.astype(np.int32)


def rois_for(session: Session, settings: AnalysisSettings) -> Array | None:
    """The session's own ROIs, unless `settings` name another file."""
    name = settings.glomeruli.rois
    if name == session.settings.glomeruli.rois:
        return session.given_rois
    if name and not len(session.frames):
        raise InputError(f"analysis.glomeruli.rois: {session.path} has no frames.")
    return read_labels(Path(name), session.frames.shape[1:]) if name else None
