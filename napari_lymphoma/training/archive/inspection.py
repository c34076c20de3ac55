"""Open each slide of an archive once, to find its tiles and its looks. Nothing is encoded yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.base.threads import map_ahead
from napari_lymphoma.features.imported import imported_spec, required_features
from napari_lymphoma.features.quality import Reference
from napari_lymphoma.features.specs import ImportedSpec
from napari_lymphoma.models.memory import hashed_number
from napari_lymphoma.slides.fingerprint import FINGERPRINT_BYTES
from napari_lymphoma.slides.grid import Tiling
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.training.found import Found, find_all_tiles, find_colour
from napari_lymphoma.training.samples import Sample

MOST_TILES = 2**18
"""Drawn from a whole archive, in equal shares. This is what keeps memory from growing with it."""


@dataclass(frozen=True, eq=False)
class Inspected:
    sample: Sample
    identity: str
    found: Found
    """Its boxes are a random draw, in an order that depends on the slide alone. So as the archive
    grows, each slide's share is a part of what it was, and nothing more has to be encoded."""
    rows: np.ndarray
    """Of those boxes, among all of the slide's or of its feature file's."""
    scanner: str
    imported: ImportedSpec | None = None

    def first(self, count: int) -> "Inspected":
        return replace(
            self, found=replace(self.found, boxes=self.found.boxes[:count]), rows=self.rows[:count]
        )


def _scanner(slide: Slide) -> str:
    """Whatever tells one machine's files from another's."""
    about = slide.description
    return f"{about.format} {about.scanner} {about.objective} {about.mpp and round(about.mpp[0], 3)}"


def _inspect(sample: Sample, tiling: Tiling | None, share: int) -> Inspected:
    spec = None
    with sample.opened() as slide:
        if tiling:
            found = find_all_tiles(slide, sample, tiling)
        else:
            features, colour = required_features(slide), find_colour(slide, sample)
            source, no_spots = hashed_number(features.signature()), np.zeros(FINGERPRINT_BYTES, np.uint8)
            found = Found(
                slide.revision, source, no_spots, Reference(), features.count, features.boxes, [], colour
            )
            sample, spec = replace(sample, features=features.path), imported_spec(features)
        rows = np.random.default_rng(found.source).permutation(len(found.boxes))[:share].copy()
        return Inspected(
            sample, slide.identity, replace(found, boxes=found.boxes[rows]), rows, _scanner(slide), spec
        )


def inspect_slides(
    samples: Sequence[Sample], tiling: Tiling | None, progress: Progress
) -> tuple[list[Inspected], list[tuple[Sample, str]]]:
    """Those that can be used, and why each of the others cannot. With no `tiling`, by their feature files."""

    def work(sample: Sample) -> Inspected | str:
        try:
            return _inspect(sample, tiling, max(1, MOST_TILES // len(samples)))
        except LymphomaError as error:
            return str(error)

    inspected, problems = [], []
    for done, (sample, found) in enumerate(zip(samples, map_ahead(work, samples), strict=True), 1):
        if isinstance(found, str):
            problems.append((sample, found))
        else:
            inspected.append(found)
        progress(Step("Looking at the slides", done, len(samples)))
    return inspected, problems
