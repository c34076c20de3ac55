"""An archive in memory: a draw of each slide's tiles, with their vectors. A case's tiles are its bag."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_lymphoma.base.progress import Progress
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.features.extractor import Extractor
from napari_lymphoma.features.quality import QualityLimits, is_fat
from napari_lymphoma.models.calibration import rows_by_unit
from napari_lymphoma.models.memory import Rows
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.training.archive.encoding import common_spec, imported_vectors, share_encoding
from napari_lymphoma.training.archive.slides import ArchiveSlides
from napari_lymphoma.training.encoders import pretrained
from napari_lymphoma.training.remembering import mix_with_memory
from napari_lymphoma.training.tiles import TileSet
from napari_lymphoma.training.vectors import cached_features, encoder_widths

MOST_VALUES = 2**28
"""A gigabyte, so wide vectors come from fewer tiles."""


@dataclass(frozen=True, eq=False)
class Bags:
    """The arrays have a row for each tile. Those of `tiles` come first, and then a parent model's."""

    slides: ArchiveSlides
    tiles: TileSet
    classes: tuple[str, ...]
    recipe: Recipe
    """With the encoder that was really used."""
    extractor: Extractor
    widths: list[int]
    rows: Rows
    vectors: np.ndarray
    measures: np.ndarray | None
    """Of `tiles` alone. None for feature files, whose quality cannot be judged."""
    areas: np.ndarray
    """How many of its slide's tiles each stands for."""
    ranks: np.ndarray
    """Its place in its slide's random draw."""

    @cached_property
    def bag(self) -> np.ndarray:
        """A number from 0 up for each case. A patient with two diagnoses has two bags, in one fold."""
        return np.unique(self.rows.group * len(self.classes) + self.rows.label, return_inverse=True)[1]

    @cached_property
    def cases(self) -> Rows:
        """A row for each bag, from its first tile."""
        return self.rows.take(np.unique(self.bag, return_index=True)[1])

    @cached_property
    def is_new(self) -> np.ndarray:
        return np.arange(len(self.rows)) < len(self.tiles.rows)

    @cached_property
    def sites(self) -> np.ndarray:
        """-1 where it is not known."""
        return np.pad(self.slides.sites[self.tiles.sample], (0, (~self.is_new).sum()), constant_values=-1)

    @cached_property
    def is_stray_fat(self) -> np.ndarray:
        return np.pad(self.tiles.is_stray_fat, (0, (~self.is_new).sum()))

    @cached_property
    def case_sites(self) -> np.ndarray:
        return np.asarray(self.sites[np.unique(self.bag, return_index=True)[1]])

    def limits(self, is_taught: np.ndarray, start: QualityLimits) -> QualityLimits:
        return start if self.measures is None else start.admitting(self.measures[is_taught[self.is_new]])

    def is_spoilt(self, limits: QualityLimits) -> np.ndarray:
        """The rows that analysis would exclude."""
        flags = np.zeros(len(self.rows), bool)
        if self.measures is not None:
            for rows in rows_by_unit(self.tiles.sample):
                reference = self.tiles.found[self.tiles.sample[rows[0]]].reference
                flags[rows] = limits.faults(self.measures[rows], reference)
        return flags


def _tile_set(slides: ArchiveSlides) -> tuple[TileSet, np.ndarray]:
    """The drawn tiles in reading order, which is quickest to read; and the place of each in the draw."""
    inspected = slides.inspected
    ranks = [np.argsort(each.rows) for each in inspected]
    sample = np.repeat(np.arange(len(inspected)), list(map(len, ranks)))
    boxes = np.concatenate([each.found.boxes[order] for each, order in zip(inspected, ranks, strict=True)])
    notes, total = slides.notes, sum(each.found.tissue_tiles for each in inspected)
    if total > len(boxes):
        notes += (
            f"A random {len(boxes):,} of the {total:,} tiles were used, in equal shares from the slides.",
        )
    samples, found = [each.sample for each in inspected], [each.found for each in inspected]
    return TileSet(
        samples, found, slides.classes, slides.rows.take(sample), sample, boxes, notes
    ), np.concatenate(ranks)


def _extractor(slides: ArchiveSlides, start: Recipe | Model, progress: Progress) -> tuple[Recipe, Extractor]:
    if isinstance(start, Model):
        if start.imported:
            common_spec(slides.inspected, start.imported)
        return start.recipe, start.extractor
    size, first = start.tiling.size, start.encoders[0]
    if slides.inspected[0].imported:
        spec = common_spec(slides.inspected, first if first.kind == "imported" else None)
        spec = spec.model_copy(update={"components": first.components})
        return start.model_copy(update={"encoders": (spec,)}), Extractor(
            start.preparation, (Encoder(spec, size),)
        )
    return start, Extractor(
        start.preparation, tuple(pretrained(spec, size, progress) for spec in start.encoders)
    )


def _fat(tiles: TileSet, measures: np.ndarray) -> np.ndarray:
    by_slide = zip(rows_by_unit(tiles.sample), tiles.found, strict=True)
    return np.concatenate([is_fat(measures[rows], found.reference) for rows, found in by_slide])


def fill_bags(
    slides: ArchiveSlides, start: Recipe | Model, device: str, scheduler: str | None, progress: Progress
) -> Bags:
    """By a model's encoder, or a recipe's; or from feature files, if the slides were inspected by those."""
    recipe, extractor = _extractor(slides, start, progress)
    first, here = recipe.encoders[0], "cpu" if scheduler else choose_device(device)
    widths = [first.width] if first.kind == "imported" else encoder_widths(extractor, here)
    share = max(1, MOST_VALUES // sum(widths) // len(slides.inspected))
    slides = replace(slides, inspected=[each.first(share) for each in slides.inspected])
    tiles, ranks = _tile_set(slides)

    measures = None
    if first.kind == "imported":
        vectors = imported_vectors(slides.inspected, first.width, progress)
    else:
        share_encoding(tiles, extractor, device, scheduler, progress)
        measures, vectors = cached_features(tiles, extractor, here, progress)
        tiles = replace(tiles, rows=replace(tiles.rows, is_fat=_fat(tiles, measures)))
    areas = np.array([each.found.tissue_tiles / len(each.rows) for each in slides.inspected])[tiles.sample]
    return Bags(
        slides, tiles, slides.classes, recipe, extractor, widths, tiles.rows, vectors, measures, areas, ranks
    )


def with_memory(bags: Bags, parent: Model, label_store: str | None) -> Bags:
    """With a small bag for each case that the parent remembers, less the slides that are given again."""
    recognised = parent.memory.recognise(*bags.tiles.images())
    rows, vectors, _ = mix_with_memory(bags.rows, bags.vectors, parent.memory, recognised, label_store)
    old = (0, len(rows) - len(bags.rows))
    areas, ranks = np.pad(bags.areas, old, constant_values=1), np.pad(bags.ranks, old)
    return replace(bags, rows=rows, vectors=vectors, areas=areas, ranks=ranks)


def without_empty_classes(bags: Bags) -> Bags:
    present, labels = np.unique(bags.rows.label, return_inverse=True)
    return replace(
        bags, classes=tuple(bags.classes[n] for n in present), rows=replace(bags.rows, label=labels)
    )
