"""The Cases dock."""

from functools import partial

from magicgui.widgets import CheckBox, LineEdit

from napari_lymphoma.base.text import counted
from napari_lymphoma.viewer.cases.feature import Cases
from napari_lymphoma.viewer.cases.list_view import SlideList
from napari_lymphoma.viewer.cases.listing import ALL, NOT_FOUND, NOT_REVIEWED, ORDERS, STATUSES
from napari_lymphoma.viewer.cases.menus import Menus
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.forms import Choice, Typed, choice_of, form, show_value
from napari_lymphoma.viewer.widgets.parts import Panel, ProgressRow, button, row, say, text

FACTS = {"case": "Case", "stain": "Stain", "diagnosis": "Diagnosis", "site": "Site", "note": "Note"}
HINTS = {"case": "the same for all of one patient's slides", "site": "the hospital or laboratory"}
EMPTY = "Drop a slide on the window, or add some under Slides."


class CasesPanel(Panel):
    def __init__(self, workspace: Workspace, feature: Cases) -> None:
        super().__init__()
        self._catalogue, self._models = workspace.catalogue, workspace.models
        self._listing, self._browsing, self._feature = feature.listing, feature.browsing, feature
        self.menus = Menus(self, workspace, feature)
        self.title, self.summary = text(bold=True), text()
        self.search = LineEdit(value=self._listing.search)
        self.search.native.setPlaceholderText("Filter by words; -word leaves out")
        self.only = choice_of(ALL, NOT_REVIEWED, *STATUSES, value=self._listing.only)
        self.order = Choice([(f"By {name.lower()}", name) for name in ORDERS], value=self._listing.order)
        self.list = SlideList(workspace, feature.listing, feature.browsing)
        self.facts = {
            fact: Typed(label, partial(self._save, fact), HINTS.get(fact, ""))
            for fact, label in FACTS.items()
        }
        self.reviewed = CheckBox(text="Reviewed")
        self.previous = button("Previous", self._browsing.previous, "Page Up")
        self.next = button("Next", self._browsing.next, "Page Down")
        self.find = button("Find moved slides…", self.menus.find_moved)
        self.model = Choice()
        self.analyse_all = button("Analyse all", self._analyse_all, "The listed slides, in the background")
        self.progress = ProgressRow(feature.background.task, feature.background.cancel)
        self._form = form(*self.facts.values())
        self.lay_out(
            row(self.title, self.menus.project_button, self.menus.slides_button),
            ProgressRow(feature.managing.task),
            row(self.model, self.analyse_all),
            self.progress,
            self.search,
            row(self.only, self.order),
            self.list,
            self.summary,
            self.find,
            row(self.reviewed, None, self.previous, self.next),
            self._form,  # Last, so that nothing that comes and goes moves it under the pointer.
        )
        for field in (self.search, self.only, self.order):
            field.changed.connect(self._arrange)
        self.reviewed.changed.connect(self._mark_reviewed)
        self.model.changed.connect(lambda identity: self._models.choose(identity, None))
        self.follow(self._show_project, self._listing.changed, self._catalogue.models_changed)
        self.follow(self._show_slide, self._listing.changed, self._browsing.changed)
        self._show_project()
        self._show_slide()

    def _arrange(self) -> None:
        self._listing.arrange(self.order.value, self.search.value, self.only.value)

    def _save(self, fact: str, identity: str, content: str) -> None:
        self._feature.managing.describe(identity, **{fact: content})

    def _mark_reviewed(self, reviewed: bool) -> None:
        if self._browsing.current:
            self._feature.managing.describe(self._browsing.current, reviewed=reviewed)

    def _analyse_all(self) -> None:
        self._feature.background.analyse_listed(self.model.value)

    def _show_project(self) -> None:
        catalogue, rows = self._catalogue, self._listing.rows
        self.title.setText(catalogue.project.name)
        self.model.offer([(card.name, key) for key, card in catalogue.cards.items()], catalogue.current)
        self.analyse_all.setEnabled(bool(rows and catalogue.cards))
        self.find.setVisible(any(row.status == NOT_FOUND for row in rows))
        total = len(catalogue.entries)
        count = f"{len(rows)} of " * (len(rows) < total) + counted(total, "slide")
        # An answer is never shown without the caution of its model.
        answers = (row.entry.answers[row.model] for row in rows if row.answer)
        cautions = sorted({f"{each.model_name}: {each.caution}" for each in answers if each.caution})
        say(self.summary, " ".join([f"{count}.", *cautions]) if total else EMPTY)

    def _show_slide(self) -> None:
        entry = self._catalogue.entries.get(self._browsing.current or "")
        for fact, field in self.facts.items():
            field.show_fact(entry, fact)
        self.reviewed.enabled = entry is not None
        show_value(self.reviewed, bool(entry and entry.reviewed))
