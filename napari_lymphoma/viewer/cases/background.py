"""Analyse all: the listed slides, one after another, while she reads."""

import threading

from napari_lymphoma.batch import backlog
from napari_lymphoma.viewer.cases.listing import Listing
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.workspace import Workspace


class Background:
    def __init__(self, workspace: Workspace, listing: Listing) -> None:
        self._catalogue, self._models = workspace.catalogue, workspace.models
        self._jobs, self._messages, self._listing = workspace.jobs, workspace.messages, listing
        self.task = workspace.jobs.task()
        self._has_resumed = False
        self._one_at_a_time = threading.Lock()
        """A cancelled run holds the project's lock until its next report."""
        self._catalogue.project_changed.connect(self._look_again)
        self._catalogue.entries_changed.connect(self._resume)

    def _look_again(self) -> None:
        self._has_resumed = False

    def _resume(self) -> None:
        """Go on with what was still waiting when the project was last closed."""
        if self._catalogue.current and not self._has_resumed:
            self._has_resumed = True
            is_waited_for = any(entry.waiting_for for entry in self._catalogue.entries.values())
            if is_waited_for and not self.task.running:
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
        self._listing.set_analysing(identity)
        self._catalogue.refresh()

    def _start(self) -> None:
        project, device = self._catalogue.project, self._models.device

        def work(run: Run) -> None:
            give_way = self._jobs.giving_way(run, "Paused for your own analysis or training")
            with self._one_at_a_time:
                backlog.work_through(project, device, give_way, lambda slide: run.post(self._on_slide, slide))

        def done(_: None) -> None:
            self._look_again()  # She may have asked for more just as it ended.
            self._catalogue.refresh()

        self.task.start(work, done, lambda: self._listing.set_analysing(None))
