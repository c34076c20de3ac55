"""Take the pictures of the manual, on drawn slides. It needs a display."""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import napari
import numpy as np
import shapely
from nuclei_training.examples import COUNTERSTAIN, DAB
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QWidget

import napari_lymphoma as nl
from napari_lymphoma.slides import samples, synthetic
from napari_lymphoma.slides.marks import OUTLINE, RULER
from napari_lymphoma.viewer.canvas.qt_window import main_window
from napari_lymphoma.viewer.plugin.assembly import plugin_for
from napari_lymphoma.viewer.plugin.launch import open_docks
from napari_lymphoma.viewer.state.purpose import DIAGNOSE, MAP_TISSUE
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.archive.review import review_archive

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
WINDOW, WIDTH = (1200, 720), 960


def make_project(folder: Path) -> nl.Project:
    """The sample, another node like it, and one in another stain."""
    project = nl.open_project(folder / "study", create=True)
    synthetic.write_pyramid(folder / "second-node.tif", synthetic.draw_node(seed=1)[0])
    synthetic.write_pyramid(folder / "other-stain.tif", synthetic.draw_node(seed=2)[0][..., [0, 2, 1]])
    project.add([samples.synthetic_slide()[0], folder / "second-node.tif", folder / "other-stain.tif"])
    return project


def make_archive(folder: Path) -> Path:
    """Forty cases whose diagnoses stand for two drawn patterns. One is mislabelled, and one has no slide."""
    folder.mkdir()
    spellings = {"Follicle": ["FL", "FL", "fl", "Follicular lymphoma"], "Paracortex": ["MCL"] * 4}
    rows = ["Case,Diagnosis,Hospital", "H24-0300,FL,North"]
    for n in range(40):
        pattern, other = list(spellings)[:: 1 if n % 2 else -1]
        parts = [
            synthetic.draw_cells(synthetic.COMPARTMENTS[each], 448, 672, n) for each in (pattern, "Sinus")
        ]
        synthetic.write_pyramid(folder / f"H24_{n + 170:04} A1 HE.tif", np.hstack(parts))
        diagnosis = spellings[other if n == 7 else pattern][n // 2 % 4]
        rows.append(f"H24-{n + 170:04},{diagnosis},{('North', 'South', 'West')[n % 3]}")
    (folder / "cases.csv").write_text("\n".join(rows))
    return folder


def wait(workspace: Workspace) -> None:
    until = time.monotonic() + 0.6
    while time.monotonic() < until:
        QApplication.processEvents()
        time.sleep(0.005)
        until = time.monotonic() + 0.6 if workspace.jobs.busy else until


def save(workspace: Workspace, window: QWidget, name: str) -> None:
    wait(workspace)
    picture = window.grab().scaledToWidth(WIDTH, Qt.TransformationMode.SmoothTransformation)
    picture.save(str(PICTURES / f"{name}.jpg"), quality=70)


def archive(folder: Path) -> None:
    viewer, slides = napari.Viewer(), make_archive(folder / "archive")
    plugin = plugin_for(viewer, nl.open_project(folder / "lab", create=True).folder)
    workspace, docks, window = plugin.workspace, open_docks(viewer, "Retrain"), main_window(viewer)
    retrain, explore = docks["Retrain"].panel, docks["Explore"].panel
    viewer.window.resize(*WINDOW)
    workspace.purpose.choose(DIAGNOSE)
    retrain.tabs.setCurrentIndex(4)
    wait(workspace)

    review = review_archive(window, workspace, slides / "cases.csv", slides)
    save(workspace, review, "archive-review")
    review.add.click()
    wait(workspace)
    plugin.retrain.learning.learn("Drawn archive")
    wait(workspace)
    doubted = retrain.archive.outcome.doubted
    doubted.itemClicked.emit(doubted.item(0))
    wait(workspace)
    scroll_bar = retrain.tabs.currentWidget().verticalScrollBar()
    scroll_bar.setValue(scroll_bar.maximum())
    save(workspace, window, "archive-outcome")

    workspace.slides.asked_for.emit(workspace.catalogue.project.slides()[1].identity)
    wait(workspace)
    plugin.analyse.analysing.analyse()
    docks["Explore"].parent().raise_()
    explore.tabs.setCurrentIndex(3)
    save(workspace, window, "archive-similar")
    viewer.close()


def tissue_map(folder: Path) -> None:
    viewer, project = napari.Viewer(), make_project(folder)
    plugin = plugin_for(viewer, project.folder)
    workspace, docks = plugin.workspace, open_docks(viewer, "Retrain")
    retrain, analyse = docks["Retrain"].panel, docks["Analyse"].panel
    viewer.window.resize(*WINDOW)
    settle, take = partial(wait, workspace), partial(save, workspace, main_window(viewer))

    settle()
    plugin.canvas.slides.open(project.slides()[0].identity)
    take("choose")

    workspace.purpose.choose(MAP_TISSUE)
    settle()
    state, strokes = workspace.slides.active, nl.read_annotations(samples.synthetic_strokes())
    for stroke in strokes:
        workspace.labelling.add_class(str(stroke.label))
    workspace.labelling.edit(state, [each for each in strokes if each.label in ("Follicle", "Paracortex")])
    retrain.draw.classes.tools.buttons["paint"].click()
    take("paint")

    retrain.draw.advise.click()
    take("where-next")

    workspace.labelling.edit(state, strokes)
    plugin.canvas.camera.look_at(state.slide.bounds, 0.95)
    retrain.map_tabs.setCurrentIndex(1)
    take("areas")

    retrain.map_tabs.setCurrentIndex(2)
    retrain.maps.map_all.click()
    settle()
    plugin.canvas.slides.open(project.slides()[1].identity)
    take("slides")

    docks["Analyse"].parent().raise_()
    workspace.messages.tell("")
    analyse.scope.value = "Tissue-map classes"
    analyse.within.item(0).setCheckState(Qt.CheckState.Checked)
    take("within")
    viewer.close()


def side_by_side(folder: Path) -> None:
    pixels, compartments = synthetic.draw_node(seed=3)
    density = 1 - pixels[..., 1:2] / 243
    turned = np.rot90(243 * (1 - np.clip(density, 0, 1) * (0.85, 0.7, 0.3))).astype(np.uint8)
    project = nl.open_project(folder / "case", create=True)
    for stain, section in (("H&E", pixels), ("CD20", turned)):
        synthetic.write_pyramid(path := folder / f"{stain}.tif", section)
        project.describe(*project.add([path]), case="drawn", stain=stain)
    viewer = napari.Viewer()
    plugin = plugin_for(viewer, project.folder)
    workspace, _ = plugin.workspace, open_docks(viewer, "Microscope")
    viewer.window.resize(*WINDOW)
    plugin.canvas.slides.open(project.slides()[0].identity)
    wait(workspace)
    plugin.compare.arranging.add_case()
    wait(workspace)

    follicles = next(each.geometry for each in compartments if each.label == "Follicle")
    follicle, stage = shapely.get_parts(follicles)[0], workspace.stage
    plugin.canvas.camera.show(stage.main.field.centred_on(follicle.centroid.coords[0]))
    plugin.navigate.objectives.choose(10)
    outline = shapely.get_coordinates(follicle.exterior)
    stage.sketched.emit(stage.main, OUTLINE, outline)
    stage.sketched.emit(stage.main, RULER, outline[[0, len(outline) // 2]])
    plugin.compare.carrying.carry(*plugin.compare.carrying.offered())
    wait(workspace)
    plugin.navigate.measuring.bookmark()
    workspace.messages.tell("")
    save(workspace, main_window(viewer), "side-by-side")
    viewer.close()


def draw_ki67(path: Path) -> None:
    """A sheet of drawn nuclei, which are more often brown towards its middle."""
    rng, side = np.random.default_rng(0), 1536
    places = np.mgrid[:side:15, :side:15].reshape(2, -1).T + rng.uniform(-3, 3, (103**2, 2))
    density = np.full((side, side, 3), (0.12, 0.11, 0.07), np.float32)
    for place in places[rng.random(len(places)) < 0.85]:
        chance = 0.1 + 0.7 * np.exp(-((np.linalg.norm(place - side / 2) / 220) ** 2))
        colour = rng.uniform(0.6, 1.2) * np.array(DAB if rng.random() < chance else COUNTERSTAIN)
        cv2.ellipse(density, (place, rng.uniform(9, 13, 2), rng.uniform(0, 180)), colour.tolist(), -1)
    grain = 1 + 0.2 * rng.standard_normal((side, side, 1), np.float32)
    synthetic.write_pyramid(
        path, (244 * np.exp(-cv2.GaussianBlur(density * grain, (0, 0), 0.7))).astype(np.uint8)
    )


def nuclei(folder: Path) -> None:
    draw_ki67(path := folder / "Ki-67.tif")
    viewer = napari.Viewer()
    plugin = plugin_for(viewer, nl.open_project(folder / "counted", create=True).folder)
    workspace, docks = plugin.workspace, open_docks(viewer, "Nuclei")
    viewer.window.resize(*WINDOW)
    viewer.open(str(path), plugin="napari-lymphoma")
    wait(workspace)
    plugin.nuclei.counting.count_whole()
    wait(workspace)
    docks["Nuclei"].panel.result.hottest.click()
    save(workspace, main_window(viewer), "nuclei")
    viewer.close()


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        os.environ["NAPARI_LYMPHOMA_HOME"] = home
        tissue_map(Path(home))
        archive(Path(home))
        side_by_side(Path(home))
        nuclei(Path(home))
