import numpy as np
import pytest
from helpers import TILE
from hypothesis import given
from hypothesis import strategies as st

import napari_lymphoma as nl
from napari_lymphoma.analysis.pictures import diagnosis_overlay, field_picture, tissue_overlay
from napari_lymphoma.analysis.tiles.overlay import rgb
from napari_lymphoma.slides.field import FieldOfView, Turn

COLOURS = {"Follicle": "#ff0000", "Paracortex": "#0000ff"}
Y, X = np.indices((250, 250))
RULED = nl.Slide.from_array(np.dstack([X, Y, 0 * X]).astype(np.uint8))
"""Each pixel's red is its x, and its green its y."""


def test_a_quarter_turn_moves_no_pixel():
    pixels = np.random.default_rng(0).integers(0, 255, (40, 60, 3), np.uint8)
    field = FieldOfView.at((30, 20), Turn(90).matrix.T, (40, 60))
    assert np.array_equal(field_picture(nl.Slide.from_array(pixels), field), np.rot90(pixels, -1))


@given(st.integers(0, 359), st.booleans(), st.floats(0.3, 4.5))
def test_each_pixel_comes_from_where_the_field_says(degrees, is_flipped, step):
    field = FieldOfView.at((120.3, 131.7), step * Turn(degrees, is_flipped).matrix, (31, 21))
    picture = field_picture(RULED, field)
    for x, y in ((0, 0), (30, 0), (15, 20)):
        assert picture[y, x, :2] + 0.5 == pytest.approx(field.to_slide((x + 0.5, y + 0.5)), abs=1.1)


def test_beyond_the_slide_is_glass():
    assert (field_picture(RULED, FieldOfView.at((-900, 0), np.eye(2), (5, 5))) == 255).all()


@pytest.mark.parametrize("kind", ["diagnosis", "tissue map"])
def test_an_overlay_turns_with_its_tissue(two, drawn_model, tissue_model, kind):
    model, make = (drawn_model, diagnosis_overlay) if kind == "diagnosis" else (tissue_model, tissue_overlay)
    with nl.open_slide(two) as slide:
        overlay = make(nl.analyse(slide, model), COLOURS)
    field = FieldOfView.at((4 * TILE, TILE), 5 * Turn(130, True).matrix, (400, 400))
    painted = overlay.paint(field)
    for tile, name in ((1.5, "Follicle"), (6.5, "Paracortex")):
        x, y = field.to_picture((tile * TILE, TILE / 2)).astype(int)
        assert (tuple(painted[y, x, :3]), painted[y, x, 3] > 0) == (rgb(COLOURS[name]), True)
    x, y = field.to_picture((4 * TILE, -100)).astype(int)
    assert painted[y, x, 3] == 0
