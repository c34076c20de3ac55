"""Matching an archive's spreadsheet to its slides, taking the user's corrections, and adding it."""

from pathlib import Path

from psygnal import Signal

from napari_lymphoma.formats.archive.matches import Corrections
from napari_lymphoma.formats.archive.matching import Matching
from napari_lymphoma.project.archives import add_archive, match_archive
from napari_lymphoma.project.listed_facts import corrected_since
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.workspace import Workspace

ADDED = "Learn is in Retrain > Diagnose cases > Archive."


def _with_suggestions(matching: Matching) -> tuple[Matching, set[str]]:
    """What is probably right is filled in for her to check. Returns those spellings and paths."""
    cases = {match.path: match.suggestion for match in matching.matches if match.suggestion}
    matching = matching.corrected(matching.corrections.changed("cases", cases))
    twins = matching.twins
    matching = matching.corrected(matching.corrections.changed("spellings", twins))
    matching.doubts()  # Worked out here, off the GUI thread.
    return matching, {*cases, *twins}


class Importing:
    changed = Signal()
    ended = Signal()
    """It was added, or could not be read."""

    def __init__(self, workspace: Workspace) -> None:
        self._catalogue, self._messages = workspace.catalogue, workspace.messages
        self._project, self.task = workspace.catalogue.project, workspace.jobs.task()
        self.matching: Matching | None = None
        self.suggested: set[str] = set()
        self.in_project: dict[str, str] = {}
        """By case: a diagnosis that she has corrected in Cases, which stays."""
        self._corrections, self._settled = Corrections(), set[str]()

    def _show(self, found: tuple[Matching, set[str]]) -> None:
        self.matching, self._corrections = found[0], found[0].corrections
        self.suggested |= found[1]
        since = corrected_since(self._catalogue.entries.values(), found[0])
        self.in_project = {case: name for case, name in since.items() if case not in self._settled}
        self.changed.emit()

    def read(self, table: Path, folder: Path | None) -> None:
        """With no `folder`, the cases are matched to the slides that the project already has."""
        self._messages.tell("")
        self.task.start(
            lambda run: _with_suggestions(match_archive(self._project, table, folder)),
            self._show,
            self.ended.emit,
        )

    def correct(self, kind: str, key: str, value: str) -> None:
        """`kind` is a field of `Corrections`."""
        if matching := self.matching:
            self.suggested.discard(key)
            self._settled.add(key)
            self._corrections = corrections = self._corrections.changed(kind, {key: value})
            self.task.start(lambda run: _with_suggestions(matching.corrected(corrections)), self._show)

    def add(self, mpp: float | None = None) -> None:
        """`mpp` is for the slides whose files give no pixel size."""
        if (matching := self.matching) is None:
            return
        corrections = self._corrections.model_copy(update={"mpp": mpp})

        def work(run: Run) -> list[str]:
            return add_archive(self._project, matching.corrected(corrections), run)

        def done(outcome: list[str]) -> None:
            self._catalogue.refresh()
            count, *cautions = outcome
            self._messages.tell(" ".join([count, *(cautions or [ADDED])]), bool(cautions))
            self.ended.emit()

        self.task.start(work, done)
