"""The vectors of an archive's drawn tiles: encoded once and kept, or read from feature files."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from napari_lymphoma.base.errors import DeviceError, LymphomaError, describe
from napari_lymphoma.base.files import cache_folder
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.threads import map_ahead
from napari_lymphoma.features.devices import choose_device, matching_devices
from napari_lymphoma.features.extractor import Extractor
from napari_lymphoma.features.imported import check_features
from napari_lymphoma.features.specs import ImportedSpec
from napari_lymphoma.features.workers import on_cluster, on_devices
from napari_lymphoma.models.calibration import rows_by_unit
from napari_lymphoma.slides.feature_file import read_feature_file
from napari_lymphoma.training.archive.inspection import Inspected
from napari_lymphoma.training.tiles import TileSet
from napari_lymphoma.training.vectors import cached_features

STAGE = "Encoding slides"


def common_spec(inspected: list[Inspected], wanted: ImportedSpec | None) -> ImportedSpec:
    """What all the feature files hold, which must be what a model that is `wanted` for reads."""
    files = [(each.imported, each.sample.features) for each in inspected]
    known = [(spec, path.name) for spec, path in files if spec and path]
    # The file that says most of itself, so that one that says nothing does not hide two that differ.
    fullest, its_name = max(known, key=lambda pair: (bool(pair[0].name), bool(pair[0].magnification)))
    for spec, name in known:
        check_features(spec, name, wanted or fullest, "the model needs" if wanted else f"{its_name} has")
        check_features(spec, name, fullest, f"{its_name} has")
    return wanted or fullest


def imported_vectors(inspected: list[Inspected], width: int, progress: Progress) -> np.ndarray:
    """A row for each drawn tile, slide after slide, in the order of each file."""

    def read(slide: Inspected) -> np.ndarray:
        assert slide.sample.features
        return read_feature_file(slide.sample.features).vectors(np.sort(slide.rows))

    vectors, start = np.empty((sum(len(each.rows) for each in inspected), width), np.float32), 0
    for done, part in enumerate(map_ahead(read, inspected), 1):
        vectors[start : start + len(part)] = part
        start += len(part)
        progress(Step("Reading feature files", done, len(inspected)))
    return vectors


def _encode(extractor: Extractor, workload: int, slide: TileSet, device: str) -> None:
    """On a worker. The vectors go to the slide's store, and are not sent back."""
    (sample,) = slide.samples
    if not (sample.feature_folder and sample.feature_folder.is_dir()):
        raise LymphomaError(f"it cannot see {sample.feature_folder}, where the features are kept")
    cached_features(slide, extractor, choose_device(device), silent, workload)


def _unfinished(tiles: TileSet, extractor: Extractor) -> Iterator[TileSet]:
    """Each slide's file that has tiles yet to encode, alone."""
    for rows in rows_by_unit(tiles.sample):
        number, own = tiles.sample[rows[0]], tiles.take(rows)
        sample, found = tiles.samples[number], tiles.found[number]
        # Named outright, since a worker's own cache is another folder.
        folder = (sample.feature_folder or cache_folder() / "features").resolve()
        width, height = own.boxes[0, 2:]
        with extractor.cache(found.revision, width, height, folder) as store:
            is_done = store.get_table([(x, y, 0) for x, y in own.boxes[:, :2].tolist()])[1].all()
        if not is_done and isinstance(sample.source, Path):
            sample = replace(sample, source=sample.source.resolve(), tissue=None, feature_folder=folder)
            yield replace(own, samples=[sample], found=[found], sample=np.zeros(len(rows), int))


def share_encoding(
    tiles: TileSet, extractor: Extractor, device: str, scheduler: str | None, progress: Progress
) -> None:
    """Fill the slides' stores from a cluster, or from several GPUs. With neither, the reader does that."""
    devices = () if scheduler else matching_devices(device)
    if len(devices) == 1:
        return
    slides, work = list(_unfinished(tiles, extractor)), partial(_encode, extractor, len(tiles.rows))
    if scheduler:
        results = on_cluster(partial(work, device=device), slides, scheduler, STAGE, progress)
    else:
        results = on_devices(work, slides, devices, STAGE, progress)
    # The rest are finished first, so that the next run has only these to do.
    failures = [(slide, error) for slide, error in results if isinstance(error, BaseException)]
    # What no GPU could do is left to the reader, on whichever device works.
    if failures := [(slide, error) for slide, error in failures if not isinstance(error, DeviceError)]:
        slide, error = failures[0]
        raise LymphomaError(
            f"{len(failures)} of {len(slides)} slides were not encoded. "
            f"The worker for {slide.samples[0].name} said: {describe(error).rstrip('.')}."
        )
