"""One slide's strokes -> the vectors of the cells under them."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import shapely

from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.threads import map_ahead, one_blas_thread
from napari_lymphoma.features.dense.cover import tissue_cover
from napari_lymphoma.features.dense.extractor import DenseExtractor, SlideFeatures
from napari_lymphoma.features.dense.layout import BLOCK, cells_under
from napari_lymphoma.models.tissue_map.taught import TaughtCells, evenly, slide_key
from napari_lymphoma.slides.annotations import Annotation, resolve_nesting
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.tissue import Tissue
from napari_lymphoma.training.samples import check_class_name

MOST_OF_A_STROKE, MOST_OF_A_SLIDE = 500, 6000
OUTSIDE = "its strokes lie outside the slide"
COVERED = "other classes cover its strokes"
UNREADABLE = "the pixels under its strokes could not be read"


@dataclass(frozen=True, eq=False)
class Lesson:
    """What one slide teaches."""

    cells: TaughtCells | None
    unused: dict[str, str]
    """Class -> why none of its strokes here could be used."""


def _vectors_at(features: SlideFeatures, cells: np.ndarray, progress: Progress) -> tuple[np.ndarray, ...]:
    """As `SlideFeatures.vectors`, for cells anywhere on the slide."""
    places, owner = np.unique(cells // BLOCK, axis=0, return_inverse=True)
    members = [np.flatnonzero(owner.ravel() == n) for n in range(len(places))]

    def read(n: int) -> tuple[np.ndarray, ...]:
        return features.vectors(tuple(places[n].tolist()), cells[members[n]] % BLOCK)

    parts = []
    with one_blas_thread(), closing(map_ahead(read, range(len(places)))) as results:
        for part in results:
            parts.append(part)
            progress(Step("Looking at the strokes", len(parts), len(places)))
    in_order = np.argsort(np.concatenate(members))
    return tuple(np.concatenate(column)[in_order] for column in zip(*parts, strict=True))


def read_lesson(
    slide: Slide,
    strokes: Iterable[Annotation],
    extractor: DenseExtractor,
    tissue: Tissue | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Lesson:
    """Everything that is labelled is taught, inside the tissue mask or not."""
    drawn = [stroke for stroke in strokes if stroke.label and not stroke.predicted]
    classes = tuple(dict.fromkeys(str(stroke.label).strip() for stroke in drawn))
    for name in classes:
        check_class_name(name)
    unused = dict.fromkeys(classes, COVERED)
    with SlideFeatures(slide, extractor, device) as features:
        grid, scale = features.grid, features.scale
        cover = tissue_cover(slide, grid, tissue, progress)
        labels, under = [], []
        for stroke in resolve_nesting(drawn):
            name = str(stroke.label).strip()
            unused[name] = OUTSIDE
            for part in shapely.get_parts(stroke.geometry):
                if len(found := cells_under(part, grid)):
                    labels.append(classes.index(name))
                    under.append(found)
        if not under:
            return Lesson(None, unused)
        most = int(np.clip(MOST_OF_A_SLIDE // len(under), 1, MOST_OF_A_STROKE))
        samples = [found[evenly(len(found), most)] for found in under]
        stroke_of, cells = np.repeat(np.arange(len(under)), list(map(len, samples))), np.concatenate(samples)
        vectors, smoothed, is_readable = _vectors_at(features, cells, progress)
    key = np.full(len(cells), slide_key(slide.identity))
    taught = TaughtCells(
        classes,
        vectors,
        smoothed,
        label=np.array(labels)[stroke_of],
        stroke=stroke_of,
        stroke_size=np.array(list(map(len, under)))[stroke_of],
        slide=key,
        case=key,
        place=((cells[:, ::-1] + 0.5) * grid.step * (scale.x, scale.y)).astype(np.float32),
        is_off_mask=np.array([(cover[tuple(found.T)] < 0.5).mean() > 0.5 for found in under])[stroke_of],
    )
    unused |= {classes[label]: UNREADABLE for label in labels}
    taught = taught.take(is_readable).compact()
    unused = {name: reason for name, reason in unused.items() if name not in taught.classes}
    return Lesson(taught if len(taught) else None, unused)
