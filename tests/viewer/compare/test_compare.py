import numpy as np
import pytest
import shapely
from helpers import TILE, TWO_STROKES, patchwork, write_tiff
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QApplication

from napari_lymphoma.analysis.alignment.alignment import Alignment
from napari_lymphoma.slides.marks import OUTLINE, RULER
from napari_lymphoma.viewer.compare import aligning
from napari_lymphoma.viewer.compare.carrying import STALE
from napari_lymphoma.viewer.state.purpose import MAP_TISSUE
from napari_lymphoma.viewer.state.stage import POINT

LEFT = Qt.MouseButton.LeftButton
SPOTS = (150, 150), (320, 330), (570, 230)


def spot(pane, point):
    return QPoint(*np.rint(pane.field.to_picture(point)).astype(int).tolist())


@pytest.mark.binding
def test_two_sections_move_together_with_a_real_mouse(window, sections, small, request):
    he, stage, compare = window.open(sections.he), window.workspace.stage, window.plugin.compare
    pane, main = window.beside(sections.stained), stage.main
    view = compare.grid.views[pane]
    assert (window.slides.active, compare.grid.headers[pane].status.text()) == (he, "Aligned")
    assert (window.gl.width(), window.gl.height()) == pytest.approx((view.width(), view.height()), abs=5)

    def assert_same_places():
        for point in SPOTS:
            from_middle = [
                each.field.to_picture(at) - np.divide(each.field.size, 2)
                for each, at in ((main, point), (pane, sections.true(*point)))
            ]
            assert from_middle[1] == pytest.approx(from_middle[0], abs=5 / main.field.step)

    window.plugin.navigate.objectives.choose(2)
    window.drag((350, 250), (330, 240), (300, 220))
    assert_same_places()
    before = main.field
    window.qtbot.mousePress(view, LEFT, pos=QPoint(100, 100))
    window.qtbot.mouseMove(view, QPoint(130, 100))
    assert main.cursor == pytest.approx(main.field.to_slide((130, 100)), abs=8)
    window.qtbot.mouseRelease(view, LEFT, pos=QPoint(130, 100))
    window.settle()
    assert before.to_picture(main.field.centre) - np.divide(before.size, 2) == pytest.approx((-30, 0), abs=2)
    assert_same_places()
    pixel = view.grab().toImage().pixelColor(spot(pane, sections.true(235, 200)))
    assert (view.sharp.field, pixel.blue() > pixel.red() + 20) == (pane.field, True)

    window.press(compare.grid.headers[pane].work_here)
    assert (stage.main, window.slides.active, list(compare.grid.views)) == (pane, pane.state, [main])
    assert window.canvas.camera.turn.is_flipped
    assert_same_places()

    window.plugin.reporting.copy_view()
    window.settle()
    assert QApplication.clipboard().image().width() == 3000
    window.press(compare.grid.headers[pane].close_pane)
    assert (window.slides.active, len(stage.panes), window.gl.width() > 900, window.errors) == (
        he,
        1,
        True,
        [],
    )

    request.getfixturevalue("in_place")
    window.viewer.dims.transpose()  # napari cannot then add a hidden layer.
    assert window.beside(small[0]).state.slide.name == "a.tif"


def test_the_alignment_is_kept_and_a_bookmark_brings_both_slides_back(desk, new_desk, sections, monkeypatch):
    desk.open(sections.he)
    pane, stage = desk.beside(sections.stained), desk.workspace.stage
    desk.sketch(OUTLINE, *shapely.Point(200, 220).buffer(40).exterior.coords)
    (cargo,) = desk.plugin.compare.carrying.offered()
    for _ in range(2):  # The second takes the place of the first.
        desk.plugin.compare.carrying.carry(cargo)
        desk.settle()
    (carried,) = pane.state.marks
    assert carried.geometry.centroid.coords[0] == pytest.approx(sections.true(200, 220), abs=2)
    assert (carried.geometry.area, pane.state.labels) == (pytest.approx(np.pi * 32**2, rel=0.1), ())
    desk.plugin.navigate.objectives.choose(10)
    desk.plugin.navigate.measuring.bookmark()
    fields = [each.field for each in stage.panes]
    desk.close()

    monkeypatch.setattr(aligning, "align", lambda *_: pytest.fail("it was not kept"))
    desk = new_desk()
    desk.open(sections.stained)
    measuring = desk.plugin.navigate.measuring
    measuring.go_to(measuring.listed()[-1])
    desk.settle()
    for pane, field in zip(desk.workspace.stage.panes, fields[::-1], strict=True):
        assert pane.field.is_near(field, 3)
    assert desk.errors == []


def test_unrelated_slides_say_so_and_points_align_them(desk, sections):
    told, stage, compare = [], desk.workspace.stage, desk.plugin.compare
    desk.workspace.messages.told.connect(lambda message, _: told.append(message))
    desk.open(sections.he)
    pane = desk.beside(sections.unrelated)
    link = compare.aligning.links[pane.state]
    stage.pointed.emit(stage.main, np.array([200, 200]))
    assert (link.status, "is not aligned" in told[-1], pane.cursor) == ("Not aligned", True, None)
    desk.sketch(OUTLINE, *SPOTS)
    compare.carrying.carry(*compare.carrying.offered())
    desk.settle()
    assert (pane.state.marks, "not aligned" in desk.errors[-1]) == ((), True)
    before = pane.field
    desk.plugin.navigate.objectives.choose(10)
    assert (pane.field.magnification(pane.state.slide.scale), pane.field.centre) == (
        pytest.approx(10),
        pytest.approx(before.centre),
    )

    compare.pairing.start(pane.state)
    desk.plugin.navigate.objectives.choose(2)
    assert pane.field.magnification(pane.state.slide.scale) == pytest.approx(10)
    desk.sketch(POINT, (1, 1))  # A slip, which the next click moves.
    for point in SPOTS:
        desk.sketch(POINT, point)
        desk.sketch(POINT, np.add(point, (20, 10)), pane=pane)
    compare.pairing.finish()
    desk.settle()
    stage.pointed.emit(stage.main, np.array(SPOTS[1]))
    assert (link.status, pane.cursor) == ("Aligned by points", pytest.approx((340, 340), abs=1))
    assert len(desk.project.alignments.read(pane.state.identity, stage.main.state.identity).pairs) == 3


def test_what_was_carried_follows_a_correction_or_says_that_it_has_not(desk, small, monkeypatch):
    def align(fixed, moving, pairs, progress):
        shift = (0, 0) if pairs is None else pairs[0, 1] - pairs[0, 0]
        matrix = np.array([[1, 0, shift[0]], [0, 1, shift[1]], [0, 0, 1]], float)
        return Alignment(shift[0] < 99, matrix, "Too far.", np.zeros((0, 2, 2)) if pairs is None else pairs)

    def correct(shift):
        compare.aligning.correct(pane.state, np.array([[(0, 0), (shift, 0)]], float))
        desk.settle()
        return [
            (mark.geometry.bounds[0], mark.origin == STALE)
            for mark in desk.project.marks.read(pane.state.identity)
        ]

    monkeypatch.setattr(aligning, "align", align)
    state, compare = desk.open(small[0]), desk.plugin.compare
    pane = desk.beside(small[1])
    for left in (100, 200):
        desk.sketch(OUTLINE, (left, 0), (left + 50, 0), (left, 50))
        compare.carrying.carry(compare.carrying.offered()[-1])
        desk.settle()
    desk.workspace.marking.edit(state, remove=state.marks[1:])
    assert (correct(30), desk.workspace.marking.can_undo()) == ([(130, False), (200, True)], False)
    # Points that give no alignment leave the good one alone.
    assert (correct(300), desk.errors) == (
        [(130, False), (200, True)],
        ["Too far. The alignment is as it was."],
    )
    assert desk.project.alignments.read(state.identity, pane.state.identity).aligned


def test_up_to_four_panes_each_with_its_own_overlay(desk, small, in_place):
    stage, arranging = desk.workspace.stage, desk.plugin.compare.arranging
    desk.slides.close(desk.analysed(small[1]))
    first = desk.analysed(small[0])
    analysed, plain = desk.beside(small[1]), desk.beside(small[2])
    arranging.show_twice()
    arranging.show_twice()
    desk.settle()
    twin = stage.panes[-1]
    assert ([pane.state for pane in stage.panes[::3]], len(stage.panes)) == ([first, first], 4)
    assert ([stage.is_drawn_on(pane) for pane in stage.panes], plain.overlays) == (
        [True, True, True, False],
        (),
    )
    keys = [pane.overlays[0].keys[0].caption for pane in (twin, analysed)]
    assert ("Follicle" in keys[0], "Paracortex" in keys[1]) == (True, True)
    desk.canvas.overlays.toggle()
    assert not any(map(stage.is_drawn_on, stage.panes))
    stage.remove(stage.main)
    assert (desk.slides.active, len(stage.panes), stage.main in stage.panes) == (analysed.state, 3, True)


def test_another_patient_clears_the_stage(desk, small, in_place):
    desk.open(small[0])
    desk.beside(small[1])
    desk.workspace.stage.use(RULER)
    other = desk.open(small[2])
    assert (desk.workspace.stage.states, desk.workspace.stage.tool) == ([other], "")
    beside = desk.beside(small[0]).state
    desk.slides.close(other)
    assert desk.slides.active is beside


def test_a_class_of_the_tissue_map_is_carried(desk, two, tmp_path, in_place):
    state = desk.open(two)
    desk.workspace.purpose.choose(MAP_TISSUE)
    desk.settle()
    desk.workspace.labelling.edit(state, TWO_STROKES)
    desk.settle()
    desk.workspace.purpose.leave_mapping()
    pane, carrying = (
        desk.beside(write_tiff(tmp_path / "half.tif", patchwork("SSSSSS"))),
        desk.plugin.compare.carrying,
    )
    carrying.carry(next(cargo for cargo in carrying.offered() if cargo.name == "Paracortex"))
    desk.settle()
    (mark,) = pane.state.marks
    assert mark.geometry.bounds == pytest.approx((4 * TILE, 0, 6 * TILE, TILE), abs=40)
    assert (mark.name, "off this slide" in mark.origin) == ("Paracortex (carried)", True)
