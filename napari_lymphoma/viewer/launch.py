"""`napari-lymphoma view`: napari with the docks open and our reader chosen."""

import os
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QTimer

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.viewer.state.session import session_for

PLUGIN = "napari-lymphoma"
DOCKS = ("Analyse", "Explore", "Retrain")


def open_docks(viewer: Any) -> list[Any]:
    """The three docks as tabs of one, which fits a laptop's screen."""
    opened = [viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True) for name in DOCKS]
    for (dock, _), name in zip(opened, DOCKS, strict=True):
        dock.setWindowTitle(name)
    QTimer.singleShot(0, opened[0][0], opened[0][0].raise_)
    return [widget for _, widget in opened]


def run(files: list[Path], demo_model: Path | None = None) -> None:
    """With `demo_model`, the files are analysed at once, and the user's own choice of model is kept."""
    # Slides are then read off the GUI thread. A variable, since a setting would be saved for all of napari.
    os.environ.setdefault("NAPARI_ASYNC", "1")
    viewer = napari.Viewer(title="Lymphoma")
    open_docks(viewer)
    session = session_for(viewer)
    for path in files:
        try:
            viewer.open(str(path), plugin=PLUGIN)
        except LymphomaError as error:
            session.complain(str(error))
    if demo_model:

        def analyse() -> None:
            session.models.changed.disconnect(analyse)
            session.queue.defer(session.analysing.analyse_all)

        session.models.choose(str(demo_model), remember=False)
        session.models.changed.connect(analyse)
    napari.run()
