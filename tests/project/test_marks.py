import json
from dataclasses import replace

import numpy as np
import pytest
import shapely

import napari_lymphoma as nl
from napari_lymphoma.analysis.alignment.alignment import Alignment
from napari_lymphoma.project.opening import copy_project
from napari_lymphoma.slides.field import FieldOfView, Turn
from napari_lymphoma.slides.marks import FIELD, OUTLINE, RULER, Mark

FIELD_OF_VIEW = FieldOfView.at((10.5, 20), 0.7 * Turn(33, True).matrix, (640, 480))
RING = shapely.box(0, 0, 9, 9) - shapely.box(2, 2, 4.25, 4)


@pytest.fixture
def pair(tmp_path):
    project = nl.open_project(tmp_path / "study", create=True)
    slides = (nl.Slide.from_array(np.full((9, 9, 3), n, np.uint8)) for n in range(2))
    return project, *(project.take(slide).identity for slide in slides)


def test_marks_come_back_whole(pair):
    project, one, other = pair
    marks = (
        Mark(RULER, "Ruler 1", shapely.LineString([(0.1, 2), (3, 4)]), note='<b> "濾胞" \n'),
        Mark(OUTLINE, "Mantle (carried)", RING | shapely.box(20, 0, 21, 1), origin="Carried."),
        Mark(
            FIELD, "Field 1", shapely.Polygon(), fields={one: FIELD_OF_VIEW, other: FIELD_OF_VIEW.zoomed(2)}
        ),
    )
    project.marks.edit(one, marks)
    again = nl.open_project(project.folder).marks
    assert (again.read(one), again.read(other)) == (marks, marks[2:])
    again.edit(other, [noted := replace(marks[2], note="here")], [marks[2]])
    assert project.marks.read(one) == (*marks[:2], noted)
    project.marks.edit(one, remove=[noted])
    assert (again.read(one), again.read(other)) == (marks[:2], ())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda stored: stored.update(format_version=2), "newer"),
        (lambda stored: stored["marks"][0].update(kind="field"), "damaged"),
        (lambda stored: stored["marks"][0].update(geometry={"type": "Blob"}), "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_not_written_over(pair, change, cause):
    project, one, _ = pair
    project.marks.edit(one, [Mark(OUTLINE, "Outline 1", RING)])
    path = project.slide_folder(one) / "marks.json"
    change(stored := json.loads(path.read_text()))
    path.write_text(json.dumps(stored))
    with pytest.raises(nl.LymphomaError, match=cause):
        project.marks.edit(one, [Mark(OUTLINE, "Outline 2", RING)])
    assert json.loads(path.read_text()) == stored


def test_an_alignment_serves_both_ways_and_leaves_with_its_slide(pair):
    project, one, other = pair
    shift = Alignment(True, np.array([[1.0, 0, 5], [0, 1, 0], [0, 0, 1]]))
    for fixed, moving in ((one, other), (other, one)):
        project.alignments.keep(fixed, moving, shift)
        found = project.alignments.read(fixed, moving), project.alignments.read(moving, fixed)
        assert [each.matrix[0, 2] for each in found] == pytest.approx([5, -5])
    project.marks.edit(
        one, [mark := Mark(FIELD, "F", shapely.Polygon(), fields=dict.fromkeys(pair[1:], FIELD_OF_VIEW))]
    )
    assert copy_project(project, project.folder.parent / "copy").alignments.read(one, other).aligned
    project.remove(other)
    project.marks.edit(one, [replace(mark, note="later")])
    assert (project.alignments.read(one, other), project.slide_folder(other).exists()) == (None, False)
