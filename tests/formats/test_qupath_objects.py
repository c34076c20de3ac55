import json

import pytest
from helpers import patchwork, write_tiff
from shapely import box

import napari_lymphoma as nl
from napari_lymphoma.formats.geojson import annotation_features, write_geojson

NODE, INNER = box(0, 0, 100, 100), box(10, 10, 30, 30)


def feature(area, label=None, identifier=None, **properties):
    if label:
        properties["classification"] = {"names": label} if isinstance(label, list) else {"name": label}
    return {"type": "Feature", "id": identifier, "geometry": area.__geo_interface__, "properties": properties}


@pytest.fixture
def read(tmp_path):
    def labels_and_areas(*features):
        (tmp_path / "a.geojson").write_text(json.dumps(features))
        return [(each.label, each.geometry.area) for each in nl.read_annotations(tmp_path / "a.geojson")]

    return labels_and_areas


@pytest.mark.parametrize("label", ["Tumor", None])
@pytest.mark.parametrize(
    "marks",
    [
        *({"objectType": kind} for kind in ("detection", "cell", "tile", "tmaCore")),
        *({"object_type": kind} for kind in ("detection", "cell", "tile", "tma_core")),
        *({"identifier": f"{kind}Object"} for kind in ("PathDetection", "PathCell", "PathTile", "TMACore")),
    ],
)
def test_objects_that_were_not_drawn_are_passed_over(read, marks, label):
    assert read(feature(NODE, "FL"), feature(INNER, label, **marks)) == [("FL", 10_000)]


@pytest.mark.parametrize("label", ["FL", None])
@pytest.mark.parametrize("ignored", ["Ignore*", "Fold*", "Tumor: Ignore*", ["Ignore*", "Positive"]])
def test_an_ignored_area_is_cut_out(read, ignored, label):
    assert read(feature(INNER, ignored), feature(NODE, label)) == [(label, 9600)]


def test_a_label_drawn_inside_an_ignored_area_stays(read):
    assert read(feature(NODE, "Ignore*"), feature(INNER, "FL")) == [("FL", 400)]


def test_a_label_loses_what_it_shares_with_an_ignored_area(read):
    assert read(feature(NODE, "FL"), feature(box(50, 0, 300, 100), "Ignore*")) == [("FL", 5000)]


@pytest.mark.parametrize("frame", [INNER, NODE, box(50, 0, 300, 100), box(-9, -9, 200, 200)])
def test_a_region_is_only_a_frame(read, frame):
    assert read(feature(frame, "Region*"), feature(NODE, "FL")) == [("FL", 10_000)]


def test_annotations_within_a_tma_core(read):
    children = [feature(INNER, "FL", childObjects=[feature(INNER, "Tumor", objectType="cell")])]
    assert read(feature(NODE, objectType="tmaCore", childObjects=children)) == [("FL", 400)]


def test_a_file_with_nothing_drawn_says_what_it_holds(read):
    cell = feature(INNER, "Tumor", objectType="cell")
    with pytest.raises(nl.LymphomaError, match=r"a.geojson holds only cells \(2\), Ignore\* areas \(1\)"):
        read(cell, cell, feature(NODE, "Ignore*"))


def test_nothing_passed_over_takes_the_manifests_label(read, tmp_path):
    write_tiff(tmp_path / "a.tif", patchwork("F"))
    (tmp_path / "manifest.csv").write_text("file,label,annotations\na.tif,FL,a.geojson")
    elsewhere = box(150, 150, 200, 200)
    read(feature(NODE), feature(INNER, "Ignore*"), feature(elsewhere, objectType="detection"))
    (sample,) = nl.read_data(tmp_path)
    assert [(each.label, each.geometry.area) for each in sample.annotations] == [("FL", 9600)]


def test_our_own_tiles_come_back_as_predictions(tmp_path):
    tile = feature(NODE, "FL", objectType="tile", metadata={"predicted_by": "a model"})
    (tmp_path / "a.geojson").write_text(json.dumps([tile, feature(INNER, "Ignore*")]))
    (back,) = nl.read_annotations(tmp_path / "a.geojson")
    assert (back.label, back.predicted, back.geometry.area) == ("FL", True, 10_000)


def test_a_starred_class_named_here_survives_export(tmp_path):
    drawn = [nl.Annotation(NODE, "Grade 3*"), nl.Annotation(INNER, "Ignore*")]
    write_geojson(tmp_path / "a.geojson", annotation_features(drawn, (0, 0)))
    (back,) = nl.read_annotations(tmp_path / "a.geojson")
    assert (back.label, back.geometry.area) == ("Grade 3*", 9600)
