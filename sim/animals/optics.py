"""One mouse's bulb as a wide-field image, with scattered light and shot noise."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from ..dynamics import Floats, stream
from ..settings.mouse import MouseSettings
from .tissue import BLOOD_PATCHES, Scene

_BACKGROUND_COUNTS = 300
_DARK_COUNTS = 3
_MARGIN_PX = 16  # of tissue beyond the field, which movement brings into view
_HIDDEN_SHARE = 0.1  # of the glomeruli do not show at rest
_VESSELS = 4
_SCATTER_PITCHES = 1.5


class Optics:
    def __init__(
        self, seed: int, zones: Floats, shape: tuple[int, int], settings: MouseSettings
    ) -> None:
        """Glomeruli with one value in `zones` tend to lie on one side."""
        mouse = seed if settings.mouse is None else settings.mouse
        rng, n, middle = stream(mouse, "anatomy"), len(zones), (np.array(shape) - 1) / 2
        side = int(np.ceil(np.sqrt(n)))
        pitch = np.array(shape) / side
        places = np.sort(rng.permutation(side**2)[:n])
        cells = np.divmod(places[np.argsort(np.argsort(zones + rng.normal(0, 0.3, n)))], side)
        at_home = (np.transpose(cells) + 0.5 + rng.uniform(-0.12, 0.12, (n, 2))) * pitch - 0.5
        pose = stream(mouse, "day", settings.day).uniform(-1, 1, 3) * bool(settings.day)
        cos, sin = np.cos(0.04 * pose[0]), np.sin(0.04 * pose[0])
        turn, offset = np.array([[cos, sin], [-sin, cos]]), middle + 0.5 * pitch * pose[1:]
        self.centres_px = (at_home - middle) @ turn + offset

        self._shape, self._canvas = shape, tuple(size + 2 * _MARGIN_PX for size in shape)
        pixels = np.indices(self._canvas).reshape(2, -1).T - _MARGIN_PX
        rows, columns = pixels.T
        lit = 1 - 0.3 * np.sum(((pixels - middle) / shape) ** 2, axis=1)
        lit *= _vessels(rng, ((pixels - offset) @ turn.T).T, min(shape), pitch.min())
        footprints = []
        for (row, column), radius in zip(
            self.centres_px, rng.uniform(0.26, 0.34, n) * pitch.min(), strict=True
        ):
            near = np.arange(*np.searchsorted(rows, [row - 1.6 * radius, row + 1.6 * radius]))
            reach = np.hypot(rows[near] - row, columns[near] - column) / radius
            near, reach = near[reach < 1.6], reach[reach < 1.6]
            counts = _BACKGROUND_COUNTS * rng.uniform(0.35, 0.6) * np.exp(-(reach**4)) * lit[near]
            footprints.append(sparse.csr_array((counts, near, [0, len(near)]), (1, len(rows))))
        self._footprints = sparse.vstack(footprints, format="csr").T.astype(np.float32)
        shown = self._footprints @ (rng.random(n) > _HIDDEN_SHARE)
        self._rest = (_BACKGROUND_COUNTS * lit + shown).astype(np.float32)

        # A Gaussian halo is a column times a row. Two steps through a coarse grid keep it cheap.
        sd = _SCATTER_PITCHES * pitch.min() / np.sqrt(2)
        grids = [np.arange(-3 * sd, size + 3 * sd, sd) for size in shape]
        self._halos = [_bell(g, c, sd) for g, c in zip(grids, self.centres_px.T, strict=True)]
        self._spread = [_bell(np.arange(s), g, sd) * sd for s, g in zip(shape, grids, strict=True)]
        self._spread = [spread.astype(np.float32) for spread in self._spread]
        self._scattered = settings.scattered_light * self._footprints.sum(axis=0)
        patches = [
            _bell(np.linspace(0, BLOOD_PATCHES - 1, size), np.arange(BLOOD_PATCHES), 0.5)
            for size in shape
        ]
        self._patches = [(p / p.sum(axis=1, keepdims=True)).astype(np.float32) for p in patches]
        # Indexing normal quantiles by random words is several times faster than drawing normals.
        self._quantiles = special.ndtri((np.arange(65536) + 0.5) / 65536).astype(np.float32)
        self._bits = stream(seed, "shot noise").bit_generator

    def render(self, scenes: list[Scene | None]) -> NDArray[np.uint16]:
        """None is a frame taken in the dark."""
        frames = np.empty((len(scenes), *self._shape), dtype=np.uint16)
        for frame, scene in zip(frames, scenes, strict=True):
            mean = self._light(scene) if scene else np.full(self._shape, _DARK_COUNTS, np.float32)
            words = self._bits.random_raw(-(-frame.size // 4)).view(np.uint16)[: frame.size]
            noise = self._quantiles.take(words).reshape(self._shape)
            noise *= np.sqrt(mean)
            noise += mean
            noise += 0.5
            np.maximum(noise, 0, out=frame, casting="unsafe")
        return frames

    def _light(self, scene: Scene) -> NDArray[np.float32]:
        image = self._footprints @ scene.dff.astype(np.float32)
        image += self._rest
        image = image.reshape(self._canvas)
        for size, shift in zip(self._shape, scene.shift_px, strict=True):
            image = _moved(image, size, shift).T
        halos = (self._halos[0] * self._scattered * scene.dff) @ self._halos[1].T
        image += self._spread[0] @ halos.astype(np.float32) @ self._spread[1].T
        image *= self._patches[0] @ scene.brightness.astype(np.float32) @ self._patches[1].T
        lit: NDArray[np.float32] = np.abs(image, out=image)
        return lit


def _bell(at: NDArray[np.number], centres: NDArray[np.number], sd: float) -> Floats:
    bell: Floats = np.exp(-0.5 * ((at[:, None] - centres) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
    return bell


def _vessels(rng: np.random.Generator, where: Floats, size: int, pitch: float) -> Floats:
    """The light that gets past a few winding vessels."""
    clear = np.ones(where.shape[1])
    for angle, place, phase in rng.uniform(-1, 1, (_VESSELS, 3)):
        cos, sin = np.cos(np.pi * angle), np.sin(np.pi * angle)
        along, across = np.array([[cos, sin], [-sin, cos]]) @ where / size
        away = size * (across - 0.4 * place - 0.06 * np.sin(9 * along + np.pi * phase))
        clear *= 1 - 0.2 * np.exp(-0.5 * (away / (0.12 * pitch)) ** 2)
    return clear


def _moved(image: NDArray[np.float32], size: int, shift: float) -> NDArray[np.float32]:
    """The `size` rows in view once the tissue has moved down, by Catmull-Rom interpolation."""
    whole, t = divmod(_MARGIN_PX - float(np.clip(shift, 3 - _MARGIN_PX, _MARGIN_PX - 3)), 1)
    first = int(whole) - 1
    moved: NDArray[np.float32] = image[first : first + size] * (-t * (1 - t) ** 2 / 2)
    taps = (1 - 2.5 * t**2 + 1.5 * t**3, t / 2 + 2 * t**2 - 1.5 * t**3, -(t**2) * (1 - t) / 2)
    for row, tap in enumerate(taps, first + 1):
        moved += image[row : row + size] * tap
    return moved
