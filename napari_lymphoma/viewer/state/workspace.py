"""The state of one window."""

from collections.abc import Callable
from pathlib import Path

from napari_lymphoma.base.files import data_folder
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.project import tissue_work
from napari_lymphoma.project.project import Project
from napari_lymphoma.project.recent import note_opened
from napari_lymphoma.viewer.state.catalogue import Catalogue
from napari_lymphoma.viewer.state.jobs import Jobs, Run
from napari_lymphoma.viewer.state.labelling import Labelling
from napari_lymphoma.viewer.state.marking import Marking
from napari_lymphoma.viewer.state.messages import Messages
from napari_lymphoma.viewer.state.models import ModelChoice
from napari_lymphoma.viewer.state.purpose import Purpose
from napari_lymphoma.viewer.state.slides import OpenSlides
from napari_lymphoma.viewer.state.stage import Stage


class Workspace:
    """Data and its signals. The features change it and follow it, and never see each other."""

    def __init__(self, project: Path | None = None) -> None:
        self.messages = Messages()
        self.jobs = Jobs(self.messages)
        self.catalogue = Catalogue(self.jobs.queue, project or data_folder())
        self.purpose = Purpose()
        self.slides = OpenSlides(self.catalogue, self.purpose)
        self.stage = Stage(self.slides)
        self.marking = Marking(self.slides, self.stage, self.jobs.queue)
        self.models = ModelChoice(self.catalogue, self.slides, self.jobs.task())
        self.labelling = Labelling(self.catalogue, self.slides, self.purpose, self.jobs.queue)
        self.labelling.edited.connect(self.marking.forget_steps)

    def colours(self) -> dict[str, str]:
        """Of the classes on screen."""
        return self.catalogue.map_classes if self.purpose.is_mapping else self.models.colours()

    def map_teacher(self) -> Callable[[Run], TissueModel]:
        """Made on the GUI thread. On a worker it gives the current tissue map, not yet scored."""
        project, stored, device = self.catalogue.project, self.catalogue.stored_map, self.models.device
        opened = {state.identity: state.slide for state in self.slides.all}

        def teach(run: Run) -> TissueModel:
            self.jobs.queue.wait()  # A stroke or a mask that was painted a moment ago counts.
            return tissue_work.teach(project, stored, opened=opened, device=device, progress=run)

        return teach

    def switch_project(self, open_it: Callable[[], Project]) -> None:
        """If it cannot be opened, the one that is open stays as it is."""

        def work() -> Project:
            project = open_it()
            note_opened(project.folder)
            return project

        def done(project: Project) -> None:
            if project.folder != self.catalogue.project.folder:
                self.jobs.cancel_all()
                self.slides.close(*self.slides.all)
                self.messages.tell("")
                self.purpose.choose("")
                self.catalogue.switch(project)

        self.jobs.queue.submit(work, done)
