import h5py
import numpy as np
import pytest
from helpers import write_tiff
from hypothesis import given
from hypothesis import strategies as st
from made_archives import write_features

import napari_lymphoma as nl
from napari_lymphoma.slides.feature_file import FeatureFile, read_feature_file
from napari_lymphoma.slides.pairing import SlideFiles, find_slides_and_features, pair_up

VECTORS = np.arange(24, dtype=np.float32).reshape(6, 4)
CORNERS = np.array([[x, y] for y in (100, 612) for x in (7, 519, 1031)])


def write(path, **tables):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(tables)
    return path


@pytest.mark.parametrize(
    "features", [VECTORS, VECTORS.astype(np.float16), VECTORS.astype(">f8"), VECTORS[None]]
)
def test_a_file_from_clam_does_not_say_how_large_its_tiles_are(tmp_path, features):
    found = read_feature_file(write(tmp_path / "a.h5", features=features, coords=CORNERS))
    assert np.array_equal(found.vectors(np.array([0, 2, 5])), VECTORS[[0, 2, 5]])
    assert found.boxes.tolist() == [[x, y, 512, 512] for x, y in CORNERS]


def test_a_file_from_trident_names_its_encoder(tmp_path):
    found = read_feature_file(write_features(tmp_path / "a.h5", VECTORS, "uni_v2", across=3))
    assert (found.encoder, found.magnification, found.boxes[4].tolist()) == ("uni_v2", 20, [224] * 4)


@given(st.lists(st.tuples(st.integers(0, 9000), st.integers(0, 9000)), min_size=1, max_size=20))
def test_a_tile_is_drawn_within_an_eighth_of_its_side_from_its_place(corners):
    corners = np.array(corners)
    grid, positions = FeatureFile(None, len(corners), 4, "", corners, 256, None, None).on_grid()
    drawn = corners.min(0) + positions[:, ::-1] * 256 / grid.span
    assert np.abs(drawn - corners).max() <= 32


@pytest.mark.parametrize(
    ("tables", "error"),
    [
        ({"coords": CORNERS}, "has no 'features', only: coords"),
        ({"features": VECTORS[:0]}, "has no tiles"),
        ({"features": VECTORS.reshape(2, 3, 4)}, "must be tiles x width"),
        ({"features": VECTORS, "coords": CORNERS[:5]}, "6 rows of features, but its coords"),
        ({"features": np.zeros((1, 8193))}, "past the limit"),
        ({"features": np.array([b"text"])}, "does not hold numbers"),
        ({"features": h5py.ExternalLink("other.h5", "features")}, "stored in that file"),
        ({"features": np.where(VECTORS == 9, np.nan, VECTORS)}, "Tile 2 of a.h5 .* not a number"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, tables, error):
    with pytest.raises(nl.LymphomaError, match=error):
        read_feature_file(write(tmp_path / "a.h5", **tables)).vectors(np.arange(6))


def test_a_file_that_was_cut_short(tmp_path):
    path = write(tmp_path / "a.h5", features=VECTORS)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(nl.LymphomaError, match="a.h5: it is damaged"):
        read_feature_file(path)


def test_features_go_with_their_slide_and_not_with_the_by_products(tmp_path):
    features = [write(tmp_path / f"features/{name}.h5", features=VECTORS, coords=CORNERS) for name in "ab"]
    write(tmp_path / "patches/a_patches.h5", coords=CORNERS)
    (tmp_path / "thumbnails").mkdir()
    (tmp_path / "thumbnails/b.jpg").touch()
    slide = write_tiff(tmp_path / "a.tif", np.zeros((64, 64, 3), np.uint8))
    assert pair_up(find_slides_and_features(tmp_path)) == [
        SlideFiles(slide, features[0]),
        SlideFiles(features[1], features[1]),
    ]
