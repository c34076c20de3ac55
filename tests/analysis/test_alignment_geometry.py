"""Mapping points and shapes, whatever the alignment."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from made_sections import made_alignment

from napari_lymphoma.analysis.alignment.affine import transformed

seeds = st.integers(0, 10_000)
points = st.lists(st.tuples(*[st.floats(-500, 1500) | st.floats(-1e6, 1e6)] * 2), min_size=1, max_size=20)


@given(seeds, points)
def test_forward_and_backward_undo_each_other_anywhere(seed, places):
    alignment = made_alignment(seed)
    assert alignment.backward(alignment.forward(places)) == pytest.approx(np.array(places), abs=0.02)
    assert alignment.forward(alignment.backward(places)) == pytest.approx(np.array(places), abs=0.02)


@given(seeds, points)
def test_the_inverse_exchanges_the_slides(seed, places):
    alignment = made_alignment(seed)
    inverse = alignment.inverse()
    assert np.array_equal(inverse.forward(places), alignment.backward(places))
    assert inverse.backward(places) == pytest.approx(alignment.forward(places), abs=1e-6)
    assert np.array_equal(inverse.pairs[:, 0], alignment.pairs[:, 1])
    nodes = alignment.warp.nodes.reshape(-1, 2)
    assert np.array_equal(inverse.is_matched(alignment.forward(nodes)), alignment.warp.matched.ravel())


def test_far_outside_it_stays_near_the_matrix_and_is_not_matched():
    alignment, far = made_alignment(0), np.array([(-1e7, 300), (1e7, 1e7)])
    stray = transformed(np.linalg.inv(alignment.matrix), alignment.forward(far)) - far
    assert np.abs(stray).max() <= np.abs(alignment.warp.shifts).max() + 1e-6
    assert not alignment.is_matched(far).any()


@pytest.mark.parametrize("alignment", [made_alignment(0), made_alignment(0).inverse()])
def test_no_points_and_undefined_points_pass_through(alignment):
    assert alignment.forward([]).shape == alignment.backward([]).shape == (0, 2)
    assert np.isnan(alignment.forward([(np.nan, 1), (2, 3)])[:, 0]).tolist() == [True, False]
    assert alignment.is_matched([(np.nan, 1)]).tolist() == [False]


@given(seeds, st.lists(st.tuples(*[st.integers(0, 1000)] * 2), min_size=3, max_size=6))
def test_any_outline_is_carried_to_a_valid_area(seed, corners):
    carried = made_alignment(seed).carry(shapely.Polygon(corners))
    assert carried.is_valid and carried.geom_type in ("Polygon", "MultiPolygon")


@given(seeds)
def test_a_carried_outline_bends_and_keeps_its_hole(seed):
    alignment, frame = made_alignment(seed), shapely.box(0, 0, 900, 700) - shapely.box(300, 300, 500, 500)
    carried = alignment.carry(frame)
    assert len(carried.interiors) == 1
    assert shapely.hausdorff_distance(alignment.inverse().carry(carried).boundary, frame.boundary) < 5
    assert carried.convex_hull.area > shapely.Polygon(carried.exterior).area


def test_points_lines_and_nothing_keep_their_kind():
    alignment = made_alignment(0)
    assert alignment.carry(shapely.Point(5, 6)) == shapely.Point(alignment.forward([(5, 6)])[0])
    assert alignment.carry(shapely.LineString([(0, 0), (600, 0)])).geom_type == "LineString"
    assert alignment.carry(shapely.Polygon()).is_empty
