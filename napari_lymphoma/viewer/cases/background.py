"""Analyse all: the listed slides, one after another, while she reads."""

from dataclasses import replace

from napari_lymphoma.base.progress import Step
from napari_lymphoma.batch import backlog
from napari_lymphoma.viewer.cases.listing import Listing
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.workspace import Workspace

PAUSE_SECONDS = 0.2


class Background:
    def __init__(self, workspace: Workspace, listing: Listing) -> None:
        self._catalogue, self._slides, self._models = workspace.catalogue, workspace.slides, workspace.models
        self._jobs, self._messages, self._listing = workspace.jobs, workspace.messages, listing
        self.task = workspace.jobs.task()
        self._has_resumed = False
        self._current: str | None = None
        self._catalogue.project_changed.connect(self._on_project)
        self._catalogue.entries_changed.connect(self._resume)

    def _on_project(self) -> None:
        self._has_resumed = False

    def _resume(self) -> None:
        """Go on with what was still waiting when the project was last closed."""
        if self._catalogue.current and not self._has_resumed:
            self._has_resumed = True
            if any(entry.waiting_for for entry in self._catalogue.entries.values()):
                self._start()

    def analyse_listed(self, model: str) -> None:
        identities = [row.entry.identity for row in self._listing.rows]

        def queued(waiting: int) -> None:
            self._messages.tell("" if waiting else "Every listed slide already has this model's answer.")
            if waiting and not self.task.running:
                self._start()

        self._catalogue.change(lambda project: backlog.enqueue(project, identities, model), queued)

    def cancel(self) -> None:
        self.task.cancel()
        self._catalogue.change(backlog.clear)

    def _on_slide(self, identity: str | None) -> None:
        finished, self._current = self._current, identity
        self._listing.set_analysing(identity)
        self._catalogue.refresh()
        state = self._slides.find(finished or "")
        if state and state.entry.waiting_for == self._models.chosen_for(state):
            self._slides.analysed_elsewhere.emit(state)

    def _start(self) -> None:
        project, device = self._catalogue.project, self._models.device

        def work(run: Run) -> None:
            def give_way(step: Step) -> None:
                """What she has asked for herself comes first."""
                while self._jobs.urgent and not run.cancelled.wait(PAUSE_SECONDS):
                    run(replace(step, stage="Paused for your own analysis or training", total=0))
                run(step)

            backlog.work_through(project, device, give_way, lambda slide: run.post(self._on_slide, slide))

        def stopped() -> None:
            self._current = None
            self._listing.set_analysing(None)

        self.task.start(work, on_stop=stopped)
