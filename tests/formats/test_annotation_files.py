import json
import math

import pytest
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import napari_lymphoma as nl
from napari_lymphoma.formats.geojson import annotation_features, write_geojson


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.text(min_size=1).map(str.strip).filter(bool), st.tuples(st.integers(0, 10**5), st.integers(0, 10**5))
)
def test_annotations_survive_a_trip_through_qupath_geojson(tmp_path, label, origin):
    area = shapely.box(0, 0, 90.25, 70).difference(shapely.box(10, 10, 20, 20))
    write_geojson(tmp_path / "a.geojson", annotation_features([nl.Annotation(area, label)], origin))
    (back,) = nl.read_annotations(tmp_path / "a.geojson", origin)
    assert (back.label, back.geometry.equals(area)) == (label, True)
    assert (
        ":"
        not in json.loads((tmp_path / "a.geojson").read_text())["features"][0]["properties"][
            "classification"
        ]["name"]
    )


def test_imagescope_holes_and_ellipses(tmp_path):
    def region(points, **attributes):
        marks = " ".join(f'{key}="{value}"' for key, value in attributes.items())
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        return f"<Region {marks}><Vertices>{vertices}</Vertices></Region>"

    regions = region(shapely.box(0, 0, 100, 100).exterior.coords) + region(
        [(10, 10), (30, 50)], Type=2, NegativeROA=1
    )
    (tmp_path / "a.xml").write_text(
        f'<Annotations><Annotation Name="FL"><Regions>{regions}</Regions></Annotation></Annotations>'
    )
    (found,) = nl.read_annotations(tmp_path / "a.xml")
    hole = 10 * 20 * 64 / 2 * math.sin(2 * math.pi / 64)  # An ellipse is read as a polygon of 64 sides.
    assert (found.label, found.geometry.area) == ("FL", pytest.approx(10_000 - hole))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "entities"),
        ("a.xml", "<svg/>", "neither ImageScope nor ASAP"),
        ("a.geojson", '{"type": "FeatureCollection", "features": [', "damaged"),
        ("a.json", '{"something": "else"}', "not an annotation file"),
    ],
)
def test_bad_annotation_files(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(nl.LymphomaError, match=f"{name}.*{cause}"):
        nl.read_annotations(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "count", "holes", "a_label"),
    [
        ("qupath-bare-list.json", 3, 0, "Tumor"),
        ("imagescope.xml", 3, 0, "CaP"),
        ("qupath-hole-and-points.geojson", 53, 1, ...),
        ("qupath-unclassified.geojson", 3, 0, None),
        ("qupath-bare-geometry.geojson", 1, 26, None),
        ("asap.xml", 50, 0, "metastasis"),
    ],
)
def test_real_annotations(real, name, count, holes, a_label):
    found = nl.read_annotations(real / "annotations" / name)
    assert len(found) == count
    assert shapely.get_num_interior_rings(shapely.get_parts([a.geometry for a in found])).sum() >= holes
    assert a_label is ... or a_label in {a.label for a in found}
