"""A slide: pixels at any magnification, addressed in level-0 pixels."""

import hashlib
import math
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from napari_lymphoma.base.errors import ScaleUnknownError
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.threads import map_ahead
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.source import ArraySource, Box, Description, Patch, Source, glass

HASH_WHOLE_BELOW = 64 << 20
OVERVIEW_SIDE = 2048
LARGEST_CAMERA_IMAGE = 8192
LEVEL_TOLERANCE = 1.02
MPP_AT_1X = 10.0


def content_identity(path: Path, given: str | None = None) -> tuple[str, str]:
    """(identity, revision): the first survives moving and copying; the second marks any edit."""
    status = path.stat()
    digest = hashlib.sha256(str(status.st_size).encode())
    whole = status.st_size <= HASH_WHOLE_BELOW
    with path.open("rb") as file:
        if whole:
            digest.update(file.read())
        else:
            for offset in np.linspace(0, status.st_size - 2**16, 128).astype(np.int64):
                file.seek(offset)
                digest.update(file.read(2**16))
    identity = (given or digest.hexdigest())[:32]
    return identity, identity if whole and not given else f"{identity}-{status.st_mtime_ns}"


def resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(pixels, (width, height), interpolation=method)


@dataclass
class _Overview:
    pixels: np.ndarray | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True, eq=False)
class Slide:
    source: Source
    name: str
    identity: str
    revision: str
    path: Path | None = None
    user_scale: Scale | None = None
    feature_folder: Path | None = None
    """Where its project keeps features. Without one they go in the shared cache."""
    _overview: _Overview = field(default_factory=_Overview, repr=False)

    @classmethod
    def from_array(cls, pixels: np.ndarray, name: str = "image", problem: str | None = None) -> Self:
        """A slide for 8-bit RGB pixels that are already in memory."""
        pixels = np.ascontiguousarray(pixels)
        digest = hashlib.sha256(str(pixels.shape).encode())
        digest.update(pixels.data)
        about = Description("array", ((pixels.shape[1], pixels.shape[0]),), problem=problem)
        identity = digest.hexdigest()[:32]
        return cls(ArraySource([pixels], about), name, identity, identity)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # It cannot change, and napari deep-copies a layer that is duplicated.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.source.close()

    @property
    def description(self) -> Description:
        return self.source.description

    @property
    def size(self) -> tuple[int, int]:
        return self.description.sizes[0]

    @property
    def bounds(self) -> Box:
        """The scanned part of the canvas."""
        return (self.description.bounds or Box(0, 0, *self.size)).clipped(*self.size)

    @property
    def is_camera_image(self) -> bool:
        return not self.description.scanned and max(self.size) <= LARGEST_CAMERA_IMAGE

    @property
    def scale(self) -> Scale | None:
        about = self.description
        if self.user_scale:
            return self.user_scale
        if about.mpp:
            return Scale(*about.mpp, "metadata")
        if about.objective:
            return Scale(MPP_AT_1X / about.objective, MPP_AT_1X / about.objective, "objective")
        return None

    def with_mpp(self, mpp: float | None) -> Self:
        return replace(self, user_scale=None if mpp is None else Scale(mpp, mpp, "user"))

    def scale_or(self, model_mpp: float) -> Scale:
        if self.scale:
            return self.scale
        if self.is_camera_image:
            return Scale(model_mpp, model_mpp, "assumed")
        raise ScaleUnknownError(
            f"{self.name} does not say how large its pixels are; give the size in µm/px "
            "(Pixel size in the dock, --mpp, or the manifest's mpp column)."
        )

    def downsample(self, level: int) -> tuple[float, float]:
        """Level-0 pixels to a pixel of the level, in x and y."""
        (width, height), (level_width, level_height) = self.size, self.description.sizes[level]
        step = round(width / level_width)
        # Writers round a level's size to whole pixels; the step they used was whole too.
        if abs(width / step - level_width) < 1 and abs(height / step - level_height) < 1:
            return step, step
        return width / level_width, height / level_height

    def best_level(self, downsample: float) -> int:
        levels = range(len(self.description.sizes))
        fine = [n for n in levels if min(self.downsample(n)) <= downsample * LEVEL_TOLERANCE]
        return max(fine, default=0)

    def read(self, box: Box, size: tuple[int, int] | None = None) -> Patch:
        """A level-0 box at `size` (width, height), from the best level. Outside is glass."""
        width, height = size or (box.width, box.height)
        level = self.best_level(min(box.width / width, box.height / height))
        step_x, step_y = self.downsample(level)
        wanted = Box(
            round(box.x / step_x),
            round(box.y / step_y),
            max(round(box.width / step_x), 1),
            max(round(box.height / step_y), 1),
        )
        inside = wanted.clipped(*self.description.sizes[level])
        if not (inside.width and inside.height):
            return Patch(glass(width, height))
        pixels, damaged = self.source.read(level, inside)
        if inside != wanted:
            padded = glass(wanted.width, wanted.height)
            padded[inside.slices(wanted.x, wanted.y)] = pixels
            pixels = padded
        return Patch(resized(pixels, width, height), damaged)

    @property
    def overview_step(self) -> int:
        """Level-0 pixels to a pixel of the overview."""
        return math.ceil(max(self.size) / OVERVIEW_SIDE)

    @property
    def overview_if_ready(self) -> np.ndarray | None:
        return self._overview.pixels

    def overview(self, progress: Progress = silent) -> np.ndarray:
        """The whole slide, small. Without a pyramid this streams through every pixel, once."""
        with self._overview.lock:
            if self._overview.pixels is None:
                self._overview.pixels = self._build_overview(progress)
            return self._overview.pixels

    def _build_overview(self, progress: Progress) -> np.ndarray:
        step = self.overview_step
        width, height = (math.ceil(side / step) for side in self.size)
        stored_per_pixel = step / self.downsample(self.best_level(step))[0]
        rows = max(1, int(512 / stored_per_pixel))
        parts = [
            Box(x, y, 8 * rows, rows).clipped(width, height)
            for y in range(0, height, rows)
            for x in range(0, width, 8 * rows)
        ]

        def read(part: Box) -> np.ndarray:
            return self.read(Box(*(n * step for n in part)), (part.width, part.height)).pixels

        pixels = glass(width, height)
        for done, (part, found) in enumerate(zip(parts, map_ahead(read, parts), strict=True)):
            pixels[part.slices()] = found
            progress(Step("Reading the overview", done + 1, len(parts)))
        return pixels
