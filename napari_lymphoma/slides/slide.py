"""A slide: pixels at any magnification, addressed in level-0 pixels."""

import hashlib
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import cv2
import numpy as np

from napari_lymphoma.base.errors import ScaleUnknownError
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.shrinking import read_shrunk
from napari_lymphoma.slides.source import ArraySource, Box, Description, Patch, Source, glass

HASH_WHOLE_BELOW = 64 << 20
OVERVIEW_SIDE = 2048
LARGEST_CAMERA_IMAGE = 8192
LEVEL_TOLERANCE = 1.02
MPP_AT_1X = 10.0
Derived = TypeVar("Derived")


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
    derived: dict[object, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Slide:
    """Pixels at any magnification, addressed in level-0 pixels, x first.

    Make one with `open_slide` or `Slide.from_array`. It never changes, and any thread may read it.

    Attributes
    ----------
    source : Source
        The reader of its file format.
    name : str
        The file's name, for people.
    identity : str
        A hash of the content, which survives moving and copying the file.
    revision : str
        Changes whenever the pixels may have. Cached features are kept under it.
    path : Path or None
        None for pixels in memory.
    user_scale : Scale or None
        A pixel size that overrides the file's; see `with_mpp`.
    feature_folder : Path or None
        Where its project keeps features. Without one they go in the shared cache.
    features : Path or None
        An ``.h5`` file of its tiles' features, for a model that was trained on such files.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> with nl.open_slide("slide.tif") as slide:
    ...     print(slide.name, slide.size, slide.overview().shape)
    slide.tif (672, 448) (448, 672, 3)
    """

    source: Source
    name: str
    identity: str
    revision: str
    path: Path | None = None
    user_scale: Scale | None = None
    feature_folder: Path | None = None
    features: Path | None = None
    _overview: _Overview = field(default_factory=_Overview, repr=False)

    @classmethod
    def from_array(cls, pixels: np.ndarray, name: str = "image", problem: str | None = None) -> Self:
        """A slide for pixels that are already in memory.

        Parameters
        ----------
        pixels : ndarray
            Y x X x 3, 8-bit RGB.
        name : str, optional
            For messages and reports.
        problem : str, optional
            Why it cannot be analysed, worded to follow its name.

        Returns
        -------
        Slide
            With no pixel size; `with_mpp` gives it one.

        Examples
        --------
        >>> import numpy as np
        >>> import napari_lymphoma as nl
        >>> nl.Slide.from_array(np.zeros((300, 400, 3), np.uint8)).size
        (400, 300)
        """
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
        """Release the file. Leaving a ``with`` block does this too."""
        self.source.close()

    @property
    def description(self) -> Description:
        """What the file says of itself: its format, levels, pixel size and scenes."""
        return self.source.description

    @property
    def size(self) -> tuple[int, int]:
        """(width, height) of level 0."""
        return self.description.sizes[0]

    @property
    def bounds(self) -> Box:
        """The scanned part of the canvas."""
        return (self.description.bounds or Box(0, 0, *self.size)).clipped(*self.size)

    @property
    def is_camera_image(self) -> bool:
        """Whether it is a single field of view, for which a model's own pixel size may be assumed."""
        return not self.description.scanned and max(self.size) <= LARGEST_CAMERA_IMAGE

    @property
    def scale(self) -> Scale | None:
        """µm a level-0 pixel: the user's, the file's or one from the objective; None if there is none."""
        about = self.description
        if self.user_scale:
            return self.user_scale
        if about.mpp:
            return Scale(*about.mpp, "metadata")
        if about.objective:
            return Scale(MPP_AT_1X / about.objective, MPP_AT_1X / about.objective, "objective")
        return None

    def with_mpp(self, mpp: float | None) -> Self:
        """The same slide with another pixel size.

        Parameters
        ----------
        mpp : float or None
            µm a level-0 pixel. None goes back to the file's.

        Returns
        -------
        Slide
            It shares the open file, so closing either closes both.

        Examples
        --------
        >>> import napari_lymphoma as nl
        >>> with nl.open_slide("slide.tif") as slide:
        ...     print(slide.with_mpp(0.25).scale.x, slide.scale.x)
        0.25 0.5
        """
        return replace(self, user_scale=None if mpp is None else Scale(mpp, mpp, "user"))

    def scale_or(self, model_mpp: float) -> Scale:
        """Its scale or, for a camera image that has none, the model's.

        Parameters
        ----------
        model_mpp : float
            The pixel size to assume, in µm.

        Returns
        -------
        Scale

        Raises
        ------
        LymphomaError
            If it is a scanned slide with no pixel size, for which a guess would be unsafe.

        Examples
        --------
        >>> import numpy as np
        >>> import napari_lymphoma as nl
        >>> nl.Slide.from_array(np.zeros((300, 400, 3), np.uint8)).scale_or(0.5).source
        'assumed'
        """
        if self.scale:
            return self.scale
        if self.is_camera_image:
            return Scale(model_mpp, model_mpp, "assumed")
        raise ScaleUnknownError(
            f"{self.name} does not say how large its pixels are; give the size in µm/px "
            "(Pixel size in the dock, --mpp, or the manifest's mpp column)."
        )

    def downsample(self, level: int) -> tuple[float, float]:
        """Level-0 pixels to a pixel of a level.

        Parameters
        ----------
        level : int
            Of the pyramid. 0 is the largest.

        Returns
        -------
        tuple of float
            In x and in y.

        Examples
        --------
        >>> import napari_lymphoma as nl
        >>> with nl.open_slide("slide.tif") as slide:
        ...     print(slide.downsample(0))
        (1, 1)
        """
        width, height = self.size
        level_width, level_height = self.description.sizes[level]
        step = round(width / level_width)
        # Writers round a level's size to whole pixels; the step they used was whole too.
        if abs(width / step - level_width) < 1 and abs(height / step - level_height) < 1:
            return step, step
        return width / level_width, height / level_height

    def best_level(self, downsample: float) -> int:
        """The smallest level that still has the detail that is wanted.

        Parameters
        ----------
        downsample : float
            Level-0 pixels to a pixel of the picture that will be made.

        Returns
        -------
        int

        Examples
        --------
        >>> import napari_lymphoma as nl
        >>> with nl.open_slide("slide.tif") as slide:
        ...     print(slide.best_level(1))
        0
        """
        levels = range(len(self.description.sizes))
        fine = [n for n in levels if min(self.downsample(n)) <= downsample * LEVEL_TOLERANCE]
        return max(fine, default=0)

    def read(self, box: Box, size: tuple[int, int] | None = None) -> Patch:
        """Read a box from the best level. Whatever lies outside the slide is white.

        Parameters
        ----------
        box : Box
            (x, y, width, height) in level-0 pixels.
        size : tuple of int, optional
            The (width, height) to give it. The default is the box's own.

        Returns
        -------
        Patch
            Its `pixels`, Y x X x 3, and whether any part was `damaged`.

        Examples
        --------
        >>> import napari_lymphoma as nl
        >>> with nl.open_slide("slide.tif") as slide:
        ...     print(slide.read(slide.bounds, size=(168, 112)).pixels.shape)
        (112, 168, 3)
        """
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
        """The overview if it has been read already, else None. This never waits."""
        return self._overview.pixels

    def overview(self, progress: Progress = silent) -> np.ndarray:
        """The whole slide, small. Without a pyramid this streams through every pixel, once.

        Parameters
        ----------
        progress : callable, optional
            Is given each step, and may raise to cancel.

        Returns
        -------
        ndarray
            Y x X x 3, 8-bit RGB, at most 2,048 pixels a side.

        Examples
        --------
        >>> import napari_lymphoma as nl
        >>> with nl.open_slide("slide.tif") as slide:
        ...     print(slide.overview().shape, slide.overview_step)
        (448, 672, 3) 1
        """
        with self._overview.lock:
            if self._overview.pixels is None:
                self._overview.pixels = self._build_overview(progress)
            return self._overview.pixels

    def _build_overview(self, progress: Progress) -> np.ndarray:
        step = self.overview_step
        width, height = (math.ceil(side / step) for side in self.size)
        stored_per_pixel = step / self.downsample(self.best_level(step))[0]
        rows = max(1, int(512 / stored_per_pixel))
        return read_shrunk(
            self.read, (0, 0), step, (width, height), (8 * rows, rows), "Reading the overview", progress
        )


def from_overview(slide: Slide, key: object, derive: Callable[[], Derived]) -> Derived:
    """Worked out once for an open slide at its pixel size. It is shared, so it must not be changed."""
    known = slide._overview.derived
    if (key, slide.scale) not in known:
        known[key, slide.scale] = derive()
    return known[key, slide.scale]
