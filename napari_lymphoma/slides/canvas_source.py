"""Several scenes of one file, laid out on one canvas with glass between them.

Labels are stored in the canvas's coordinates, so a change to the layout would move them.
"""

import math
from dataclasses import replace

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import MAX_SIDE, Box, Patch, glass

# Each scene starts on a corner of the default tiles, so that it is cut as it would be alone.
TILE_MICRONS = 112
NOMINAL_MPP = 0.5
# Wider than a tile of 1,024 px at 0.5 µm/px, so that no tile holds parts of two scenes.
GAP_TILES = 5
# A level is offered only if no scene has to be shrunk much, or read in bulk, to supply it.
MOST_SHRUNK = 4
MOST_PIXELS_READ = 4096**2


def _next_start(end: int, mpp: float) -> int:
    tile = round(TILE_MICRONS / mpp)
    return (math.ceil(end / tile) + GAP_TILES) * tile


def _lay_out(scenes: list[Slide]) -> list[Box]:
    """In rows, as words on a page, with the first scene at the origin."""
    mpp_x, mpp_y = scenes[0].description.mpp or (NOMINAL_MPP, NOMINAL_MPP)
    columns = math.ceil(math.sqrt(len(scenes)))
    places, y = [], 0
    for start in range(0, len(scenes), columns):
        row, x = scenes[start : start + columns], 0
        for scene in row:
            places.append(Box(x, y, *scene.size))
            x = _next_start(x + scene.size[0], mpp_x)
        y = _next_start(y + max(scene.size[1] for scene in row), mpp_y)
    return places


def _can_supply(scene: Slide, step: int) -> bool:
    level = scene.best_level(step)
    shrunk = step / min(scene.downsample(level))
    return shrunk <= MOST_SHRUNK or math.prod(scene.description.sizes[level]) <= MOST_PIXELS_READ


def _level_steps(scenes: list[Slide]) -> list[int]:
    """Level-0 pixels to a pixel of each level of the canvas."""
    first = scenes[0]
    steps = {round(first.downsample(level)[0]) for level in range(len(first.description.sizes))}
    return sorted(step for step in steps if all(_can_supply(scene, step) for scene in scenes))


class CanvasSource:
    def __init__(self, scenes: list[Slide]) -> None:
        self._scenes = scenes
        self._places = _lay_out(scenes)
        self._steps = _level_steps(scenes)
        width = max(place.x + place.width for place in self._places)
        height = max(place.y + place.height for place in self._places)
        if max(width, height) > MAX_SIDE:
            raise LymphomaError(f"its scenes together are larger than the limit of {MAX_SIDE:,} px a side")
        self.description = replace(
            scenes[0].description,
            sizes=tuple((math.ceil(width / step), math.ceil(height / step)) for step in self._steps),
            scenes=tuple(self._places),
            reading="scenes",
        )

    def read(self, level: int, box: Box) -> Patch:
        step = self._steps[level]
        pixels, damaged = glass(box.width, box.height), False
        for scene, place in zip(self._scenes, self._places, strict=True):
            # Where the scene lies within the box, in this level's pixels.
            x, y = round(place.x / step) - box.x, round(place.y / step) - box.y
            whole = Box(x, y, math.ceil(place.width / step), math.ceil(place.height / step))
            shared = whole.clipped(box.width, box.height)
            if not (shared.width and shared.height):
                continue
            in_scene = Box(shared.x - x, shared.y - y, shared.width, shared.height)
            part = scene.read(Box(*(n * step for n in in_scene)), (shared.width, shared.height))
            pixels[shared.slices()] = part.pixels
            damaged |= part.damaged
        return Patch(pixels, damaged)

    def close(self) -> None:
        for scene in self._scenes:
            scene.close()
