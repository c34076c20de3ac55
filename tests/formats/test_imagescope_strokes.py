import numpy as np
import pytest
import shapely

import napari_lymphoma as nl


def arc(start, stop, radius=1000, centre=(0, 0)):
    angles = np.radians(np.linspace(start, stop, 60))
    return np.c_[np.cos(angles), np.sin(angles)] * radius + centre


def region(points, **attributes):
    marks = " ".join(f'{key}="{value}"' for key, value in ({"Type": 0} | attributes).items())
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    return f"<Region {marks}><Vertices>{vertices}</Vertices></Region>"


def disc(radius):
    return pytest.approx(np.pi * radius**2, rel=0.01)


@pytest.fixture
def read(tmp_path):
    def annotations(*layers):
        written = [f"<Annotation><Regions>{''.join(regions)}</Regions></Annotation>" for regions in layers]
        (tmp_path / "a.xml").write_text(f"<Annotations>{''.join(written)}</Annotations>")
        return nl.read_annotations(tmp_path / "a.xml")

    return annotations


def areas(annotations):
    return sorted(each.geometry.area for each in annotations)


@pytest.mark.parametrize("seed", range(20))
def test_strokes_in_any_order_and_direction(read, seed):
    random, regions = np.random.default_rng(seed), []
    for radius, centre, negative in ((1000, (0, 0), 0), (400, (0, 0), 1), (600, (1700, 0), 0)):
        lifts = np.linspace(0, 360, random.integers(3, 8)) + random.uniform(0, 360)
        for start, stop in zip(lifts, lifts[1:], strict=False):
            # The pen comes down a little before or after where it was lifted.
            points = arc(start + random.uniform(-2, 2), stop, radius, centre)
            regions.append(region(points[:: random.choice([1, -1])], NegativeROA=negative))
    found = read(random.permutation(regions))
    assert areas(found) == [disc(600), disc(np.sqrt(1000**2 - 400**2))]


@pytest.mark.parametrize(
    "strokes",
    [
        [arc(0, 345), arc(346, 359)],
        [arc(100, 200), arc(0, 100), arc(200, 300)],
        [[(0, 0), (90, 0)], [(90, 90), (90, 0)], [(0, 90), (90, 90)], [(0, 90), (0, 0)]],
        [[(50, 0), (0, 0), (0, 90), (50, 90)], [(50, 0), (90, 0), (90, 90), (50, 90)]],
    ],
    ids=["a short last stroke", "left open", "straight strokes", "two halves"],
)
def test_one_outline(read, strokes):
    hull = shapely.MultiPoint(np.concatenate(strokes)).convex_hull
    assert areas(read(map(region, strokes))) == [pytest.approx(hull.area)]


def test_loops_whose_ends_lie_side_by_side_stay_apart(read):
    loops = [arc(5, 355), arc(185, 535, centre=(2000, 0))]
    assert areas(read(map(region, loops))) == [disc(1000)] * 2


def test_polygons_that_share_a_corner_stay_apart(read):
    squares = [[(0, y), (90, y), (90, y + 90), (0, y + 90)] for y in (0, 90)]
    assert areas(read(map(region, squares))) == [8100, 8100]


def test_strokes_of_different_classes_stay_apart(read):
    top, bottom = arc(0, 180), arc(180, 360)
    assert len(read([region(top)], [region(bottom)])) == 2
    assert [each.label for each in read([region(top, Text="FL"), region(bottom, Text="CLL")])] == [
        "FL",
        "CLL",
    ]
    assert [each.label for each in read([region(top), region(bottom, Text="FL")])] == ["FL"]


def test_a_real_outline_cut_into_strokes(read, real):
    whole = max(
        (each.geometry for each in nl.read_annotations(real / "annotations/imagescope.xml")), key=shapely.area
    )
    pieces = np.array_split(shapely.get_coordinates(whole)[:-1], 7)
    regions = [region(pieces[n][:: 1 if n % 2 else -1]) for n in (3, 0, 6, 2, 5, 1, 4)]
    assert areas(read(regions)) == [pytest.approx(whole.area)]
