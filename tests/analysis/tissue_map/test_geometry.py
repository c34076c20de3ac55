import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from napari_lymphoma.analysis.tissue_map import cells
from napari_lymphoma.analysis.tissue_map.outlines import outlines
from napari_lymphoma.features.dense.layout import cells_under
from napari_lymphoma.slides.grid import Grid

SHAPE = 7, 9
GRID = Grid(100, 50, 32, 30, *SHAPE, overhang=(11, 4))
A, B = cells.FIRST_CLASS, cells.FIRST_CLASS + 1
clearances = arrays(np.uint8, SHAPE, elements=st.integers(1, cells.FULL))


@given(arrays(bool, SHAPE), clearances)
def test_two_classes_share_the_slide_with_valid_outlines(is_one, clearance):
    one, other = (outlines(inside, clearance, GRID) for inside in (is_one, ~is_one))
    whole = shapely.box(GRID.x, GRID.y, *GRID.end)
    assert all(outline.is_valid and whole.covers(outline) for outline in (*one, *other))
    # Where four cells meet corner to corner and tie exactly, the middle is nobody's.
    assert shapely.union_all([*one, *other]).area == pytest.approx(
        sum(p.area for p in (*one, *other)), rel=1e-3
    )
    assert sum(p.area for p in (*one, *other)) >= 0.9 * whole.area
    x, y, width, height = GRID.boxes(np.argwhere(is_one)).T
    assert shapely.intersects_xy(shapely.union_all(one), x + width / 2, y + height / 2).all()


def test_a_border_lies_nearer_to_the_cell_that_is_in_more_doubt():
    (left,) = outlines(np.array([[True, False]]), np.array([[90, 30]], np.uint8), Grid(0, 0, 32, 32, 1, 2))
    assert left.bounds == (0, 0, 16 + 32 * 0.75, 32)


@given(arrays(np.uint8, SHAPE, elements=st.integers(0, B + 1)), st.integers(0, 8))
def test_merging_specks_changes_nothing_but_tissue(labels, least):
    merged = cells.without_specks(labels, least)
    is_class = (labels >= cells.FIRST_CLASS) | (labels == cells.UNFAMILIAR)
    assert np.array_equal(merged[~is_class], labels[~is_class])
    assert np.isin(merged[is_class], [cells.UNFAMILIAR, A, B, B + 1]).all()
    assert least > 1 or np.array_equal(merged, labels)


def test_a_speck_joins_what_is_around_it_and_a_fragment_stays():
    labels = np.full(SHAPE, cells.GLASS, np.uint8)
    labels[:3, :6], labels[4:, :6], labels[3, 8] = A, cells.UNFAMILIAR, B
    expected = labels.copy()
    labels[1, 1] = labels[5, 1] = B
    assert np.array_equal(cells.without_specks(labels, 4), expected)


def test_a_large_smallest_region_does_not_paint_over_unfamiliar_tissue():
    labels = np.full(SHAPE, A, np.uint8)
    labels[2:5, 2:5] = cells.UNFAMILIAR
    assert np.array_equal(cells.without_specks(labels, 20), labels)


@given(arrays(np.uint8, (4, 4), elements=st.integers(0, B)), st.integers(9, 200))
def test_a_larger_smallest_region_leaves_the_same_tissue_unpainted(blocks, least):
    labels = blocks.repeat(3, 0).repeat(3, 1)
    assert np.array_equal(cells.without_specks(labels, least) == cells.UNFAMILIAR, labels == cells.UNFAMILIAR)


@given(st.floats(0, 500), st.floats(0, 400), st.floats(0.5, 200))
def test_a_stroke_on_the_slide_always_has_cells_and_only_those_that_it_touches(x, y, radius):
    dot = shapely.Point(x, y).buffer(radius)
    under = cells_under(dot, GRID)
    assert bool(len(under)) == (dot.intersection(shapely.box(GRID.x, GRID.y, *GRID.end)).area > 0)
    assert all(shapely.box(x, y, x + w, y + h).intersects(dot) for x, y, w, h in GRID.boxes(under))
