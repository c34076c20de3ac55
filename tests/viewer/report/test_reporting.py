import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

import napari_lymphoma as nl
from napari_lymphoma.reports import figure
from napari_lymphoma.slides.marks import RULER
from napari_lymphoma.viewer.compare import aligning
from napari_lymphoma.viewer.explore.gradcam import SELECTED
from napari_lymphoma.viewer.report.panel import ReportPanel
from napari_lymphoma.viewer.widgets import dialogs


def test_a_figure_is_the_view_with_a_legend_and_no_name(desk, small, tmp_path, monkeypatch):
    state, reporting, words = desk.analysed(small[2]), desk.plugin.reporting, []
    desk.slides.describe(state, case="H24-0173", stain="H&E")
    desk.sketch(RULER, (100, 100), (300, 100))
    literal = figure.literal
    monkeypatch.setattr(
        figure,
        "literal",
        lambda f: words.append(" | ".join(t.get_text() for t in f.findobj(Text))) or literal(f),
    )

    def save():
        reporting.save_figure(tmp_path / "figure.png")
        desk.settle()
        with Image.open(tmp_path / "figure.png") as saved:
            assert (saved.width, saved.info["dpi"][0]) == (2130, pytest.approx(300, abs=0.1))
            return np.array(saved)[700:900, 600:900, :3].mean((0, 1)), words[-1]

    coloured, text = save()
    assert [
        each for each in ("H&E", "Follicle", "Paracortex", "Ruler 1: 100 µm", "50 µm") if each not in text
    ] == []
    assert ("c.tif" in text, "0173" in text) == (False, False)
    desk.slides.select({state: np.array([0])})
    desk.plugin.gradcam.set_scope(SELECTED)
    desk.settle()
    assert ("Grad-CAM: speaks for Follicle" in (text := save()[1]), "Paracortex" in text) == (True, False)
    desk.canvas.overlays.toggle()
    plain, text = save()
    assert ("Follicle" in text, "Ruler" in text, np.abs(plain - coloured).max() > 20) == (False, False, True)

    before = small[2].read_bytes()
    reporting.save_figure(small[2])
    desk.settle()
    assert ("one of the slides" in desk.errors[-1], small[2].read_bytes()) == (True, before)


def test_slides_with_no_case_are_joined_for_one_report(desk, small, tmp_path, answer, qtbot, in_place):
    desk.open(small[0])
    desk.beside(small[1])
    qtbot.addWidget(panel := ReportPanel(desk.workspace, desk.plugin.reporting))
    assert "not in the report: b.tif" in panel.strangers.text()
    answer("ask_name", "H24/0173")
    panel.join.click()
    answer("ask_path", tmp_path / "H24.0173.pdf")
    panel.anonymous.value = True
    panel.save.click()
    desk.settle()
    page = (tmp_path / "H24.0173.html").read_text("utf-8")
    assert (panel.strangers.text(), "Slide 2" in page, "b.tif" in page) == ("", True, False)
    assert "own file name still has a name" in desk.errors[0]
    assert (tmp_path / "H24.0173.pdf").exists()


def test_a_slide_that_does_not_align_joins_a_case_only_when_she_agrees(
    desk, small, answer, qtbot, monkeypatch
):
    monkeypatch.setattr(aligning, "align", lambda *_: nl.Alignment(False))
    state, offered = desk.open(small[0]), []
    desk.slides.describe(desk.beside(small[1]).state, case="H24-0173")
    qtbot.addWidget(panel := ReportPanel(desk.workspace, desk.plugin.reporting))
    monkeypatch.setattr(dialogs, "ask_name", lambda parent, title, name: offered.append(name) or "H24-0173")
    asked = answer("confirm", False)
    panel.join.click()
    desk.plugin.navigate.measuring.bookmark()
    assert (offered, state.entry.case, "different patients" in asked[0]) == ([""], None, True)
    assert "not all aligned" in state.marks[0].origin
