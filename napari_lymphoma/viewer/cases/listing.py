"""The project's slides as rows: sorted, filtered, and stepped through."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from psygnal import Signal

from napari_lymphoma.base.files import natural_order
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.places import is_there
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.workspace import Workspace

NOT_FOUND, FAILED, ANALYSING, WAITING, OUT_OF_DATE, NEW, ANALYSED, REVIEWED = STATUSES = (
    "File not found", "Failed", "Analysing", "Waiting", "Out of date", "Not analysed", "Analysed", "Reviewed",
)  # fmt: skip
ALL, NOT_REVIEWED = "All slides", "Not reviewed"


@dataclass(frozen=True)
class Row:
    entry: Entry
    model: str
    answer: str
    status: str
    case_answer: str = ""
    """If its case has several slides of the model's stain."""
    case_line: str = ""
    """The same, with how many of those slides it is from."""

    @property
    def words(self) -> str:
        entry = self.entry
        facts = (
            entry.case,
            entry.name,
            entry.stain,
            entry.diagnosis,
            entry.site,
            entry.note,
            entry.nuclei_text,
        )
        words = " ".join(filter(None, [*facts, self.answer, self.case_answer, self.status]))
        return words.casefold().replace("&", "")


ORDERS: dict[str, Callable[[Row], str | None]] = {
    "Case": lambda row: row.entry.case,
    "File name": lambda row: row.entry.name,
    "Stain": lambda row: row.entry.stain,
    "Diagnosis": lambda row: row.entry.diagnosis,
    "Site": lambda row: row.entry.site,
    "Model's answer": lambda row: row.case_answer or row.answer,
    "Nuclei": lambda row: f"{line.stain} {round(10 * line.figure)}" if (line := row.entry.nuclei) else None,
    "Status": lambda row: str(STATUSES.index(row.status)),
}


def _sort_key(text: str | None) -> tuple[bool, list[str]]:
    """Blanks go last."""
    return not text, natural_order(Path((text or "").casefold()))


class Listing:
    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        self._catalogue, self._slides = workspace.catalogue, workspace.slides
        self._locating = workspace.jobs.task()
        self.order, self.search, self.only = "Case", "", ALL
        self.missing: set[str] = set()
        self._located: object = None
        self._analysing: str | None = None
        self._busy: set[str] = set()
        """Those that she is analysing herself."""
        self._all: list[Row] = []
        self.rows: list[Row] = []
        """Those that the filter lets through."""
        self._catalogue.entries_changed.connect(self._on_entries)
        self._slides.result_changed.connect(self._on_result)

    def _on_result(self) -> None:
        busy = {state.identity for state in self._slides.all if state.is_busy}
        if busy != self._busy:
            self._busy = busy
            self._update()

    def _on_entries(self) -> None:
        places = [(entry.identity, entry.path, entry.size) for entry in self._catalogue.entries.values()]
        if places != self._located:
            self._located = places
            self.locate()
        self._update()

    def locate(self, *doubt: str) -> None:
        """Off the GUI thread, since the slides may be on a slow share.

        A file's size does not show that it is the slide, so one that is in `doubt` is opened.
        """
        doubted = self.missing = self.missing | set(doubt)
        project, entries = self._catalogue.project, list(self._catalogue.entries.values())

        def work(run: Run) -> set[str]:
            absent = {entry.identity for entry in entries if project.locate(entry) is None}
            to_open = doubted - absent
            suspects = (entry for entry in entries if entry.identity in to_open)
            return absent | {entry.identity for entry in suspects if not is_there(project.folder, entry)}

        def done(missing: set[str]) -> None:
            self.missing = missing
            self._update()

        self._locating.start(work, done)

    def set_analysing(self, identity: str | None) -> None:
        self._analysing = identity
        self._update()

    def arrange(self, order: str, search: str, only: str) -> None:
        self.order, self.search, self.only = order, search, only
        self._update()

    def _status(self, entry: Entry, model: str) -> str:
        if entry.identity in self.missing and not self._slides.find(entry.identity):
            return NOT_FOUND
        if entry.identity in self._busy:
            return ANALYSING
        if entry.waiting_for:
            return ANALYSING if entry.identity == self._analysing else WAITING
        if entry.problem:
            return FAILED
        if entry.reviewed:
            return REVIEWED
        return ANALYSED if entry.answer(model) else OUT_OF_DATE if model in entry.answers else NEW

    def _row(self, entry: Entry) -> Row:
        model = entry.shown_model(self._catalogue.current)
        answer, of_case = self._catalogue.answers[entry.identity]
        joint = (of_case.short, f"Case, {of_case.basis}: {of_case.short}") if of_case else ()
        return Row(entry, model, answer, self._status(entry, model), *joint)

    def _passes(self, row: Row) -> bool:
        has_status = self.only in (ALL, row.status) or (self.only == NOT_REVIEWED and not row.entry.reviewed)
        # H&E is also written HE. A minus leaves out the rows that have the word.
        words = [word for word in self.search.casefold().replace("&", "").split() if word != "-"]
        return has_status and all(
            (word.removeprefix("-") in row.words) != word.startswith("-") for word in words
        )

    def _update(self) -> None:
        rows = [self._row(entry) for entry in self._catalogue.entries.values()]
        # The first decides, and the others break its ties.
        facts = [ORDERS[order] for order in dict.fromkeys((self.order, "Case", "File name"))]
        rows.sort(key=lambda row: [_sort_key(fact(row)) for fact in facts])
        self._all, self.rows = rows, [row for row in rows if self._passes(row)]
        self.changed.emit()

    def neighbour(self, identity: str | None, step: int) -> str | None:
        """The next listed slide (1) or the one before (-1) that can be opened, from any slide."""
        order = [row.entry.identity for row in self._all][::step]
        listed = {row.entry.identity for row in self.rows if row.status != NOT_FOUND}
        beyond = order[order.index(identity) + 1 :] if identity in order else order
        return next((each for each in beyond if each in listed), None)
