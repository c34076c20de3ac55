"""Pixels that are stored turned or flipped, shown upright."""

from dataclasses import replace

from napari_lymphoma.slides.source import Box, Patch, Source

# The orientations of TIFF and EXIF, as steps from stored to upright. The axes are swapped first.
SWAPPED = (5, 6, 7, 8)
MIRRORED_ACROSS = (2, 3, 6, 7)
MIRRORED_DOWN = (3, 4, 7, 8)


class TurnedSource:
    """Turns each box as it is read, so that a slide of any size keeps its levels and its metadata."""

    def __init__(self, stored: Source, orientation: int) -> None:
        self._stored, self._orientation = stored, orientation
        self.description = about = stored.description
        if orientation in SWAPPED:
            sizes = tuple((height, width) for width, height in about.sizes)
            mpp = about.mpp and (about.mpp[1], about.mpp[0])
            self.description = replace(about, sizes=sizes, mpp=mpp)

    def _stored_box(self, level: int, box: Box) -> Box:
        level_width, level_height = self.description.sizes[level]
        x, y, width, height = box
        if self._orientation in MIRRORED_ACROSS:
            x = level_width - x - width
        if self._orientation in MIRRORED_DOWN:
            y = level_height - y - height
        return Box(y, x, height, width) if self._orientation in SWAPPED else Box(x, y, width, height)

    def read(self, level: int, box: Box) -> Patch:
        pixels, damaged = self._stored.read(level, self._stored_box(level, box))
        if self._orientation in SWAPPED:
            pixels = pixels.swapaxes(0, 1)
        if self._orientation in MIRRORED_ACROSS:
            pixels = pixels[:, ::-1]
        if self._orientation in MIRRORED_DOWN:
            pixels = pixels[::-1]
        return Patch(pixels.copy(), damaged)  # The copy is contiguous, as OpenCV needs.

    def close(self) -> None:
        self._stored.close()


def is_turned(orientation: int) -> bool:
    return orientation in SWAPPED + MIRRORED_ACROSS + MIRRORED_DOWN


def upright(stored: Source, orientation: int) -> Source:
    return TurnedSource(stored, orientation) if is_turned(orientation) else stored
