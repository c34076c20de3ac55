import numpy as np
import pytest
from copies import COPIES, LAYOUTS, as_set, captioned, overviews, prints_of, resaved, spread
from helpers import patchwork, texture, write_tiff
from PIL import Image

from napari_lymphoma.base.threads import map_ahead
from napari_lymphoma.slides.fingerprint import (
    FINGERPRINT_BYTES,
    RECORD,
    STEPS_PER_PIXEL,
    copies_among,
    copies_between,
    fingerprint,
)
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.slide import Slide

PROMISED = [kind for kind in COPIES if kind != "squeezed by 25%"]


@pytest.fixture(scope="module")
def images():
    return [texture("Follicle", 448, 336, seed) for seed in range(4)]


@pytest.fixture(scope="module")
def known(images):
    return prints_of(images)


def blank(width=300, height=300):
    return np.full((height, width, 3), 243, np.uint8)


@pytest.mark.parametrize("kind", PROMISED)
def test_a_copy_matches_its_original_and_no_other(kind, images, known):
    copy = prints_of([COPIES[kind](images[2])])
    assert copies_between(copy, known).tolist() == [[0, 2]]
    assert copies_between(known, copy).tolist() == [[2, 0]]


def test_all_eight_turns_and_flips_match_each_other(images):
    turns = [np.rot90(side, n) for side in (images[0], images[0][::-1]) for n in range(4)]
    assert copies_among(prints_of([*turns, images[1]])).tolist() == np.c_[np.triu_indices(8, 1)].tolist()


def test_the_file_format_does_not_matter(tmp_path):
    pixels = patchwork("FPS.......", "SPFFP.PSF.", "..PPSFFPSP")
    Image.fromarray(pixels).save(tmp_path / "photo.jpg", quality=60)
    paths = [write_tiff(tmp_path / "scan.tif", pixels), tmp_path / "photo.jpg"]
    assert copies_among(prints_of(overviews(paths))).tolist() == [[0, 1]]


def test_a_fingerprint_given_very_often_matches_every_time(known):
    prints = known[[0] * 150 + [1]]
    assert len(copies_among(prints)) == 150 * 149 // 2
    assert copies_between(known[:1], prints).tolist() == [[0, n] for n in range(150)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_shared_layout_joins_only_copies(layout, images):
    framed = [LAYOUTS[layout](image) for image in images]
    assert copies_among(prints_of([*framed, resaved(framed[1], 75)])).tolist() == [[1, 4]]


@pytest.mark.parametrize("rows", [("P",), ("...", ".P.", "..."), ("FP.", "SFP")])
def test_drawn_tissue_of_another_seed_does_not_match(rows):
    assert len(copies_among(prints_of(patchwork(*rows, seed=seed) for seed in range(4)))) == 0


def test_a_caption_on_a_blank_does_not_match_that_caption_beside_tissue(images):
    prints = prints_of([captioned(blank(900, 600)), LAYOUTS["on glass, caption"](images[0])])
    assert len(copies_among(prints)) == 0


def test_images_that_share_only_a_part_do_not_match(images):
    half = images[0].copy()
    half[:, 224:] = images[1][:, 224:]
    assert len(copies_among(prints_of([images[0], half]))) == 0


def test_blank_and_tiny_images_match_nothing(images):
    slivers = [images[0][:1, :1], images[0][:2], images[0][:, :5], images[0][:16, :16]]
    prints = prints_of([blank(), blank(), blank() * 0, *slivers])
    assert prints.shape == (7, FINGERPRINT_BYTES)
    assert len(copies_among(prints)) == len(copies_between(prints, prints)) == 0


@pytest.mark.parametrize("nothing", [np.empty((0, FINGERPRINT_BYTES), np.uint8), np.array([])])
def test_no_fingerprints_give_no_pairs(nothing, known):
    for pairs in (copies_among(nothing), copies_between(nothing, known), copies_between(known, nothing)):
        assert pairs.shape == (0, 2)
        assert pairs.dtype == np.int64


def test_rows_of_another_length_are_refused(known):
    with pytest.raises(ValueError, match="Expected rows of"):
        copies_among(known[:, :100])


def test_damaged_fingerprints_match_nothing(known):
    noise = np.random.default_rng(0).integers(0, 256, (20, FINGERPRINT_BYTES), np.uint8)
    collapsed = known.copy()
    collapsed.view(RECORD)["x"] = collapsed.view(RECORD)["y"] = 0
    assert len(copies_between(np.vstack([noise, collapsed]), known)) == 0


def test_threads_give_the_same_bytes(images, known):
    again = list(map_ahead(fingerprint, [Slide.from_array(image) for image in images]))
    assert again[0].dtype == np.uint8
    assert np.array_equal(again, known)


def test_fingerprints_in_saved_models_stay_comparable(known):
    record = known[0].view(RECORD)[0]
    assert FINGERPRINT_BYTES == 1796
    assert (record["width"], record["height"]) == (448, 336)
    largest = [record[name][0] for name in ("x", "y", "size")]
    assert largest == pytest.approx([4729, 1410, 291], abs=STEPS_PER_PIXEL / 2)
    assert (int(record["code"][0]) ^ 383002253885704639).bit_count() <= 4


def test_a_fingerprint_does_not_say_what_is_light_or_dark(images, known):
    negative = prints_of([255 - images[0]]).view(RECORD)
    assert np.isin(negative["code"], known[0].view(RECORD)["code"]).mean() > 0.9


@pytest.mark.parametrize("folder", ["nia", "tokai", "breakhis", "blood-cells"])
def test_real_copies_match_their_originals_and_no_others(real, folder):
    images = list(overviews(spread(sorted((real / folder).glob("*/*.jpg")), 5)))
    originals = prints_of(images)
    for kind in ("JPEG 50", "flip, colour, 0.7x, JPEG 70", "centre 49%"):
        pairs = copies_between(prints_of(map(COPIES[kind], images)), originals)
        assert as_set(pairs) == {(n, n) for n in range(5)}, kind


def test_a_real_slide_matches_its_snapshot_but_not_another_section_of_the_block(real):
    with (
        open_slide(real / "lymph-nodes/node-he.tif") as slide,
        open_slide(real / "lymph-nodes/node-cytokeratin.tif") as other,
    ):
        snapshot = Slide.from_array(COPIES["0.5x, JPEG 50"](slide.overview()))
        prints = np.array([fingerprint(each) for each in (slide, other, snapshot)])
    assert copies_among(prints).tolist() == [[0, 2]]
