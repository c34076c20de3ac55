"""The device, the cache and folders of slides."""

import shutil

from napari_lymphoma.features import cache
from napari_lymphoma.features.devices import gpus
from napari_lymphoma.viewer.analyse.exporting import Exporting
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.canvas.qt_window import napari_panels
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.forms import Choice, form
from napari_lymphoma.viewer.widgets.parts import Panel, button

DEVICES = [("A graphics card if there is one", "auto"), ("The processor", "cpu")]


class AdvancedPanel(Panel):
    def __init__(self, workspace: Workspace, canvas: Canvas, exporting: Exporting) -> None:
        super().__init__()
        self._models, self._catalogue, self._exporting = workspace.models, workspace.catalogue, exporting
        self._viewer = canvas.viewer
        self._finding_devices, self._measuring = self.own_task(workspace.jobs), self.own_task(workspace.jobs)
        self.device = Choice(DEVICES, label="Run on")
        self.clear_cache = button("Clear cache", self._clear, "Features that are kept to make reruns quick")
        self.folder = button("Analyse a folder…", self._folder, "Into result folders, outside the project")
        self.panels = button("Show or hide napari's layer list", self._toggle_panels)
        self._form = form(self.device)
        self.lay_out(self._form, self.clear_cache, self.folder, self.panels)
        self.device.changed.connect(lambda name: setattr(self._models, "device", name))

    def refresh(self) -> None:
        """When it is unfolded, since looking for a graphics card loads torch."""

        def offer(found: tuple[str, ...]) -> None:
            self.device.offer([*DEVICES, *((f"Graphics card {n}", n) for n in found)], self._models.device)

        self._finding_devices.start(lambda run: gpus(), offer)
        self._measure(clear=False)

    def _clear(self) -> None:
        self._measure(clear=True)

    def _measure(self, clear: bool) -> None:
        features = self._catalogue.project.folder / "features"

        def work(run: Run) -> int:
            if clear:
                cache.prune(0)
                shutil.rmtree(features, ignore_errors=True)  # Windows keeps a file that is in use.
            return cache.size_bytes() + sum(path.stat().st_size for path in features.glob("*/*.sqlite"))

        self._measuring.start(work, lambda size: self.clear_cache.setText(f"Clear cache ({size >> 20} MB)"))

    def _folder(self) -> None:
        folder = dialogs.ask_path(self, "Folder of slides", "folder")
        if folder and (out := dialogs.ask_path(self, "Folder for the results", "folder")):
            self._exporting.analyse_folder(folder, out)

    def _toggle_panels(self) -> None:
        panels = napari_panels(self._viewer)
        are_hidden = all(panel.isHidden() for panel in panels)
        for panel in panels:
            panel.setVisible(are_hidden)
