import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from napari_lymphoma.slides.field import FieldOfView, Turn, magnification_text
from napari_lymphoma.slides.marks import (
    OUTLINE,
    RULER,
    Mark,
    caption_places,
    next_name,
    scale_bar,
    size_text,
    sketched,
)
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.source import Box

HALF = Scale(0.5, 0.5, "metadata")
turns = st.builds(Turn, st.integers(0, 359), st.booleans())
points = st.tuples(st.floats(-1e5, 1e5), st.floats(-1e5, 1e5))
fields = st.builds(
    lambda centre, turn, step, size: FieldOfView.at(centre, step * turn.matrix, size),
    points, turns, st.floats(0.1, 100), st.tuples(st.integers(50, 2000), st.integers(50, 2000)),
)  # fmt: skip


@given(turns, st.floats(0.1, 10))
def test_a_turn_is_found_again_in_its_matrix(turn, zoom):
    assert Turn.of(zoom * turn.matrix) == turn


def test_a_turn_is_clockwise_on_the_screen():
    assert (Turn(90).matrix @ (1, 0)).tolist() == [0, 1]


@given(fields, points)
def test_a_point_survives_the_trip_through_the_picture(field, point):
    assert field.to_slide(field.to_picture(point)) == pytest.approx(point, abs=1e-6)


@given(fields, st.floats(0.2, 5))
def test_zooming_keeps_the_point_under_the_mouse(field, factor):
    zoomed = field.zoomed(factor, (10, 20))
    assert zoomed.to_slide((10, 20)) == pytest.approx(field.to_slide((10, 20)), abs=1e-6)
    assert zoomed.step == pytest.approx(field.step / factor)


@given(fields)
def test_a_fitted_area_is_in_view_and_touches_the_edge(field):
    area = shapely.Polygon([(0, 0), (900, 100), (300, 500)])
    fitted = field.fitted(area, 1)
    assert fitted.footprint.buffer(1e-3).covers(area)
    assert not fitted.zoomed(1.01).footprint.covers(area)
    assert fitted.box.polygon.buffer(2).covers(fitted.footprint)


def test_oblong_pixels_are_shown_square():
    assert FieldOfView.around(Box(0, 0, 100, 100), 200, Scale(1, 2, "user")).size == (100, 200)


@pytest.mark.parametrize(("step", "text"), [(0.5, "40x"), (1, "20x"), (10, "2x"), (16, "1.2x")])
def test_magnification(step, text):
    field = FieldOfView.at((0, 0), step * np.eye(2), (10, 10))
    assert magnification_text(field.magnification(HALF)) == text


@pytest.mark.parametrize(
    ("geometry", "scale", "text"),
    [
        (shapely.LineString([(0, 0), (5780, 0)]), HALF, "2.89 mm"),
        (shapely.LineString([(0, 0), (300, 400)]), HALF, "250 µm"),
        (shapely.LineString([(0, 0), (1999.4, 0)]), HALF, "1 mm"),
        (shapely.LineString([(0, 0), (300, 200)]), Scale(1, 2, "user"), "500 µm"),
        (shapely.LineString([(0, 0), (57800, 0)]), None, "57800 px"),
        (shapely.box(0, 0, 60, 80), HALF, "1200 µm², 50 µm across"),
        (shapely.box(0, 0, 6000, 8000), HALF, "12 mm², 5 mm across"),
        (shapely.box(0, 0, 60, 80) - shapely.box(10, 10, 30, 30), None, "4400 px², 100 px across"),
        (shapely.box(0, 0, 20, 20) | shapely.box(50, 0, 70, 20), HALF, "200 µm² in 2 pieces"),
    ],
)
def test_sizes(geometry, scale, text):
    assert size_text(geometry, scale) == text


def test_an_outline_that_crosses_itself_keeps_both_loops():
    assert sketched(OUTLINE, np.array([(0, 0), (10, 10), (10, 0), (0, 10)])).area == 50


def test_no_name_is_given_twice():
    marks = [Mark(RULER, "Ruler 3", shapely.Point()), Mark(OUTLINE, "Outline 7 (carried)", shapely.Point())]
    assert (next_name(RULER, marks), next_name(OUTLINE, marks)) == ("Ruler 4", "Outline 1")


@given(fields)
def test_the_scale_bar_is_as_long_as_it_says(field):
    pixels, caption = scale_bar(field, HALF)
    assert size_text(shapely.LineString(field.to_slide([(0, 0), (pixels, 0)])), HALF) == caption
    assert field.size[0] / 10.1 <= pixels <= field.size[0] / 3.99


def test_captions_stay_in_the_picture_and_off_each_other():
    field, corner = FieldOfView.around(Box(0, 0, 300, 300), 300), shapely.box(250, 250, 299, 299)
    crossing, away = shapely.LineString([(-50, 9), (900, 9)]), shapely.box(400, 0, 500, 50)
    *places, none = caption_places([corner, corner, crossing, away], [(100, 12)] * 4, field)
    boxes = [shapely.box(*place, *place + (100, 12)) for place in places]
    assert (none, shapely.union_all(boxes).intersection(field.footprint).area) == (None, pytest.approx(3600))
