"""Take the pictures of docs/teaching.md, on drawn slides. It needs a display: `xvfb-run` will do."""

import os
import tempfile
import time
from pathlib import Path

import napari
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication

import napari_lymphoma as nl
from napari_lymphoma.slides import samples, synthetic
from napari_lymphoma.viewer.canvas.qt_window import main_window
from napari_lymphoma.viewer.plugin.assembly import plugin_for
from napari_lymphoma.viewer.plugin.launch import open_docks
from napari_lymphoma.viewer.state.purpose import MAP_TISSUE

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
WINDOW, WIDTH = (1200, 720), 960


def make_project(folder: Path) -> nl.Project:
    """The sample, another node like it, and one in another stain."""
    project = nl.open_project(folder / "study", create=True)
    synthetic.write_pyramid(folder / "second-node.tif", synthetic.draw_node(seed=1)[0])
    synthetic.write_pyramid(folder / "other-stain.tif", synthetic.draw_node(seed=2)[0][..., [0, 2, 1]])
    project.add([samples.synthetic_slide()[0], folder / "second-node.tif", folder / "other-stain.tif"])
    return project


def main(folder: Path) -> None:
    viewer, project = napari.Viewer(), make_project(folder)
    plugin = plugin_for(viewer, project.folder)
    workspace, docks = plugin.workspace, open_docks(viewer, "Retrain")
    retrain, analyse = docks["Retrain"].panel, docks["Analyse"].panel
    viewer.window.resize(*WINDOW)

    def settle() -> None:
        until = time.monotonic() + 0.6
        while time.monotonic() < until:
            QApplication.processEvents()
            until = time.monotonic() + 0.6 if workspace.jobs.busy else until

    def take(name: str) -> None:
        settle()
        picture = main_window(viewer).grab().scaledToWidth(WIDTH, Qt.TransformationMode.SmoothTransformation)
        picture.save(str(PICTURES / f"{name}.jpg"), quality=70)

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


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        os.environ["NAPARI_LYMPHOMA_HOME"] = home
        main(Path(home))
