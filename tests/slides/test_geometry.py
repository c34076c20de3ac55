import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from napari_lymphoma import LymphomaError, Slide
from napari_lymphoma.slides.annotations import valid_area
from napari_lymphoma.slides.grid import Grid, Tiling, merged, plan_grid, polygons
from napari_lymphoma.slides.source import Box

grids = st.builds(Grid, *[st.integers(0, 10**5)] * 2, *[st.integers(1, 900)] * 2, *[st.integers(1, 12)] * 2)
NOISE = np.random.default_rng(0).integers(0, 255, (70, 90, 3), np.uint8)


@given(grids)
def test_every_tile_is_found_at_its_own_corners(grid):
    for position, (x, y, width, height) in zip(grid.positions(), grid.boxes(grid.positions()), strict=True):
        assert (
            grid.position_at(x, y) == grid.position_at(x + width - 0.5, y + height - 0.5) == tuple(position)
        )


@given(grids, st.randoms())
def test_merging_keeps_the_area_and_is_valid(grid, random):
    boxes = grid.boxes(grid.positions())[
        [n == 0 or random.random() < 0.6 for n in range(grid.rows * grid.columns)]
    ]
    outline = merged(boxes)
    assert outline.is_valid
    assert outline.equals(shapely.union_all(polygons(boxes)))


@given(st.integers(-50, 120), st.integers(-50, 120), st.integers(1, 80), st.integers(1, 80))
def test_reading_past_the_edge_gives_glass(x, y, width, height):
    padded = np.pad(NOISE, ((200, 200), (200, 200), (0, 0)), constant_values=255)
    box = Box(x, y, width, height)
    assert np.array_equal(Slide.from_array(NOISE).read(box).pixels, padded[box.slices(-200, -200)])


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), min_size=3, max_size=12))
def test_any_scribble_becomes_a_valid_area(points):
    area = valid_area(shapely.Polygon(points))
    assert area.is_valid
    assert area.geom_type in ("Polygon", "MultiPolygon")


def test_an_image_a_little_smaller_than_a_tile_is_one_tile(field):
    assert plan_grid(Slide.from_array(field[:224, :224]).with_mpp(0.46), Tiling())[0] == Grid(
        0, 0, 224, 224, 1, 1
    )
    with pytest.raises(LymphomaError, match="smaller than one tile"):
        plan_grid(Slide.from_array(field[:200, :200]), Tiling())


@given(st.integers(224, 1000), st.integers(224, 1000))
def test_tiles_cover_the_slide_once_and_the_encoder_sees_whole_ones(width, height):
    grid = plan_grid(Slide.from_array(np.zeros((height, width, 3), np.uint8)), Tiling())[0]
    boxes = grid.boxes(grid.positions())
    assert merged(boxes).equals(shapely.box(0, 0, width, height))
    assert boxes[:, 2:].prod(1).sum() == width * height
    windows = grid.windows(boxes)
    assert (windows[:, 2:] == 224).all()
    assert shapely.covers(polygons(windows), polygons(boxes)).all()
    assert shapely.box(0, 0, width, height).covers(polygons(windows)).all()
    assert (grid.position_at(width - 0.5, 0), grid.position_at(width, 0)) == ((0, grid.columns - 1), None)
