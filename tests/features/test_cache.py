"""A tile is encoded once, and never given another tile's vector."""

import os
from dataclasses import replace

import numpy as np
import pytest
from helpers import damage_tile, patchwork, write_tiff

import napari_lymphoma as nl
from napari_lymphoma.base.files import cache_folder
from napari_lymphoma.features import cache
from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.features.extractor import Extractor, Preparation
from napari_lymphoma.features.specs import HandcraftedSpec, TimmSpec
from napari_lymphoma.slides.grid import Tiling
from napari_lymphoma.slides.slide import HASH_WHOLE_BELOW

KEY = (0, 0, 0)


def put(name, value=1):
    with cache.FeatureCache(name) as store:
        store.put([KEY], np.full((1, 2), value))


def stored(name):
    with cache.FeatureCache(name) as store:
        (row,) = store.get([KEY])
    return None if row is None else row.tolist()


def files():
    return list(cache_folder().glob("features/*"))


@pytest.fixture
def corners_read(monkeypatch):
    """The corner of every tile that is read for an encoder."""
    corners, read = [], Preparation.read

    def watched(self, slide, boxes, *copies):
        corners.extend(boxes[:, :2].tolist())
        return read(self, slide, boxes, *copies)

    monkeypatch.setattr(Preparation, "read", watched)
    return corners


def analysed(path, model, mpp=None):
    with nl.open_slide(path, mpp) as slide:
        return nl.analyse(slide, model)


def test_the_least_recently_used_slide_goes_first(monkeypatch):
    for name in "abc":
        put(name)
        for path in files():  # A minute passes.
            os.utime(path, (path.stat().st_mtime - 60,) * 2)
    assert stored("a") == [1, 1]
    room_for_two_and_a_half = cache.size_bytes() * 2.5 / 3
    monkeypatch.setenv("NAPARI_LYMPHOMA_CACHE_GB", str(room_for_two_and_a_half / 2**30))
    cache.prune()
    assert [name for name in "abc" if stored(name)] == ["a", "c"]


def test_an_analysis_keeps_the_cache_within_its_limit(bundled, field, monkeypatch):
    put("earlier")
    assert len(files()) == 1
    monkeypatch.setenv("NAPARI_LYMPHOMA_CACHE_GB", "0")
    assert len(nl.analyse(nl.Slide.from_array(field[:224, :224]), bundled)) == 1
    assert files() == []


def test_a_damaged_file_is_a_miss_and_is_then_replaced():
    put("a")
    (path,) = files()
    path.write_bytes(b"rubbish" * 500)
    assert stored("a") is None
    put("a", 2)
    assert stored("a") == [2, 2]


def test_a_second_run_and_a_new_ensemble_decode_nothing(drawn_model, bundled, field, corners_read):
    first = nl.analyse(nl.Slide.from_array(field), drawn_model)
    assert len(corners_read) == 4
    second = nl.analyse(nl.Slide.from_array(field), drawn_model)
    assert second.probabilities == pytest.approx(first.probabilities, abs=1e-6)
    assert len(nl.analyse(nl.Slide.from_array(field), bundled)) == len(corners_read) == 4


@pytest.mark.parametrize("large", [False, True], ids=["at the same time", "between a large file's samples"])
def test_a_slide_that_was_edited_is_analysed_afresh(drawn_model, tmp_path, large):
    results = []
    for minute, row in enumerate(["PF", "PP"]):
        path = write_tiff(tmp_path / "a.tif", patchwork(row), tile=(224, 224))
        if large:
            os.truncate(path, HASH_WHOLE_BELOW + 1)
        os.utime(path, (1e9 + 60 * minute * large,) * 2)
        results.append(analysed(path, drawn_model))
    assert (results[0].about.identity == results[1].about.identity) == large
    assert [result.leading.tolist() for result in results] == [[1, 0], [1, 1]]


def test_another_pixel_size_is_analysed_afresh(bundled, field, tmp_path, corners_read):
    path = write_tiff(tmp_path / "a.tif", field)
    analysed(path, bundled, 0.5)
    corners_read.clear()
    analysed(path, bundled, 0.25)
    assert corners_read == [[0, 0]]


def test_only_a_tile_that_could_not_be_decoded_is_read_again(bundled, tmp_path, corners_read):
    path = write_tiff(tmp_path / "a.tif", patchwork("PPP", "PPP"), tile=(224, 224), compression="zlib")
    damage_tile(path, 4)
    analysed(path, bundled)
    corners_read.clear()
    analysed(path, bundled)
    assert corners_read == [[224, 224]]


def test_each_encoder_and_preparation_has_vectors_of_its_own():
    plain, spec = Preparation(Tiling()), TimmSpec(name="resnet18")
    encoder = Encoder(spec, 224, b"weights")
    extractors = [
        Extractor(plain, (encoder,)),
        Extractor(plain, (Encoder(spec, 224, b"other weights"),)),
        Extractor(plain, (Encoder(TimmSpec(name="resnet18", stage=2), 224, b"weights"),)),
        Extractor(plain, (encoder, Encoder(HandcraftedSpec(), 224))),
        Extractor(replace(plain, colour="clahe"), (encoder,)),
        Extractor(replace(plain, augmentation="mild"), (encoder,)),
    ]
    for extractor in extractors:
        with extractor.cache("slide", 224, 224) as store:
            store.put([KEY], np.ones((1, 2)))
    assert len(files()) == len(extractors)


def test_each_augmented_copy_has_a_vector_of_its_own(bundled, field):
    slide, boxes = nl.Slide.from_array(field), np.array([[0, 0, 224, 224]] * 2)
    with bundled.extractor.cache(slide.revision, 224, 224) as store:
        fresh = bundled.extractor.features(lambda: slide, store, boxes, "cpu", 2, np.arange(2))
        kept = bundled.extractor.features(pytest.fail, store, boxes, "cpu", 2, np.arange(2))
    assert not np.array_equal(*fresh.vectors)
    assert np.array_equal(kept.vectors, fresh.vectors)
