from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pytest
import shapely
from shapely import box

from napari_lymphoma.slides.annotations import Annotation, resolve_nesting, valid_area

NODE = Annotation(box(0, 0, 100, 100), "Paracortex", "node", "#102030")


def areas(*annotations):
    return [each.geometry.area for each in resolve_nesting(annotations)]


def test_the_innermost_outline_wins_in_any_order():
    follicle = Annotation(box(10, 10, 60, 60), "Follicle")
    island = Annotation(box(20, 20, 30, 30), "Paracortex")
    for order in permutations([NODE, follicle, island]):
        found = {each.key: each.geometry.area for each in resolve_nesting(order)}
        assert found == {NODE.key: 7500, follicle.key: 2400, island.key: 100}


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        pytest.param(box(82, 0, 102, 10), [9820, 200], id="a small overshoot is inside"),
        pytest.param(box(90, 0, 110, 10), [9900, 100], id="a part overlap is neither's"),
        pytest.param(box(100, 0, 110, 10), [10_000, 100], id="neighbours"),
        pytest.param(box(1, 0, 100, 100), [100], id="traced twice"),
        pytest.param(box(0, 0, 100, 100), [], id="the same outline"),
        pytest.param(box(0, 0, 10, 10) | box(200, 0, 400, 200), [9900, 40_100], id="each part alone"),
    ],
)
def test_overlaps(other, expected):
    assert areas(NODE, Annotation(other, "Follicle")) == expected


def test_an_outline_across_two_of_one_class_is_inside_that_class():
    neighbour = Annotation(box(100, 0, 200, 100), "Paracortex")
    assert areas(NODE, neighbour, Annotation(box(90, 0, 110, 10), "Follicle")) == [9900, 9900, 200]


def test_only_labels_of_different_classes_compete():
    inner = box(10, 10, 20, 20)
    given = [
        Annotation(box(-5, -5, 200, 200)),
        NODE,
        Annotation(inner),
        Annotation(inner, "PARACORTEX"),
        Annotation(inner, "Follicle", predicted=True),
    ]
    assert resolve_nesting(given) == given
    assert resolve_nesting([]) == []


def test_only_the_geometry_changes():
    outer, _ = resolve_nesting([NODE, Annotation(box(10, 10, 20, 20), "Follicle")])
    assert vars(replace(outer, geometry=NODE.geometry)) == vars(NODE)


def test_an_outline_that_crosses_itself():
    bow = shapely.Polygon([(10, 10), (30, 30), (30, 10), (10, 30)])
    assert areas(NODE, Annotation(bow, "Follicle"))[0] == 9800


def test_thousands_of_outlines_in_one():
    node = Annotation(shapely.Point(0, 0).buffer(10_000, quad_segs=5000), "Paracortex")
    corners = [(x, y) for x in range(-2500, 2500, 100) for y in range(-2000, 2000, 100)]
    follicles = [Annotation(box(x, y, x + 50, y + 50), "Follicle") for x, y in corners]
    outer, *inner = resolve_nesting([node, *follicles])
    assert inner == follicles
    assert outer.geometry.area == pytest.approx(node.geometry.area - 2000 * 2500)


def freehand(random):
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    radii = random.choice([200, 800, 3000]) * random.uniform(0.7, 1.3, len(angles))
    points = random.uniform(90_000, 96_000, 2) + np.c_[np.cos(angles), np.sin(angles)] * radii[:, None]
    return Annotation(valid_area(shapely.Polygon(points)), str(random.choice(["A", "B", "C"])))


@pytest.mark.parametrize("seed", range(25))
def test_random_outlines(seed):
    random = np.random.default_rng(seed)
    given = [freehand(random) for _ in range(14)]
    resolved = resolve_nesting(given)
    left = {each.key: each.geometry for each in resolved}

    for one, other in combinations(resolved, 2):
        assert one.label == other.label or (one.geometry & other.geometry).area < 0.01
    for each in given:
        rest = left.get(each.key, shapely.Polygon())
        rivals = shapely.union_all([other.geometry for other in given if other.label != each.label])
        assert rest.is_valid
        assert (rest - each.geometry).area < 0.01
        assert (each.geometry - rivals - rest).area < 0.01
    assert resolve_nesting(resolved) == resolved
    shuffled = resolve_nesting(given[n] for n in random.permutation(len(given)))
    assert {each.key: each.geometry.area for each in shuffled} == pytest.approx(
        {key: rest.area for key, rest in left.items()}
    )
