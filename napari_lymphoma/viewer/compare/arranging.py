"""Which slides are side by side."""

from collections.abc import Callable
from functools import partial
from os.path import commonprefix

from napari_lymphoma.project.index import Entry
from napari_lymphoma.slides.field import FieldOfView
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.compare.following import Following
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.stage import MOST_PANES, Pane
from napari_lymphoma.viewer.state.workspace import Workspace

FULL = f"At most {MOST_PANES} slides can be side by side. Close one first."


def first_field(state: SlideState, beside: SlideState, field: FieldOfView) -> FieldOfView:
    """Until it is aligned: its middle, at the other's magnification if both have one."""
    own, other = state.slide, beside.slide
    whole = FieldOfView.around(own.bounds, min(field.size), own.scale).resized(field.size)
    if own.scale and other.scale:
        return whole.zoomed(whole.microns(own.scale) / field.microns(other.scale))
    return whole.zoomed(max(other.bounds[2:]) / field.step / min(field.size))


class Arranging:
    def __init__(self, workspace: Workspace, canvas: Canvas, following: Following) -> None:
        self._stage, self._slides, self._catalogue = workspace.stage, workspace.slides, workspace.catalogue
        self._messages, self._layers, self._following = workspace.messages, canvas.slides, following
        self._stage.fields_asked_for.connect(self.show_fields)

    def of_the_case(self) -> list[Entry]:
        """The active slide's case's other slides that are not yet beside it."""
        case = self._slides.active.entry.case if self._slides.active else None
        return [each for each in self._absent() if case and (each.case or "").casefold() == case.casefold()]

    def _absent(self) -> list[Entry]:
        shown = {state.identity for state in self._stage.states}
        return [entry for entry in self._catalogue.entries.values() if entry.identity not in shown]

    def candidates(self) -> list[Entry]:
        """The likeliest first: those of the case, and then those with no case whose names are most alike."""
        of_the_case = {entry.identity for entry in self.of_the_case()}
        name = self._slides.active.entry.name if self._slides.active else ""

        def unlikeness(entry: Entry) -> tuple[bool, bool, int, bool]:
            shared, is_open = len(commonprefix([name, entry.name])), self._slides.find(entry.identity)
            return entry.identity not in of_the_case, entry.case is not None, -shared, not is_open

        return sorted(self._absent(), key=unlikeness)

    def _add(self, state: SlideState, shows_overlay: bool = True) -> None:
        main = self._stage.main
        if len(self._stage.panes) == MOST_PANES:
            self._messages.tell(FULL)
        elif main.state and main.field:
            field = main.field if state is main.state else first_field(state, main.state, main.field)
            self._stage.add(Pane(state, field, shows_overlay))

    def add(self, identity: str, then: Callable[[], object] = int) -> None:
        asked_on = self._slides.active

        def opened() -> None:
            state, on_stage = self._slides.find(identity), self._stage.states
            if state and asked_on in on_stage:  # She may have gone on to another patient meanwhile.
                if state not in on_stage:
                    self._add(state)
                then()

        if asked_on is None:
            self._messages.complain("Open a slide first.")
        else:
            self._layers.open(identity, opened, activate=False)

    def add_case(self) -> None:
        for entry in self.of_the_case()[: MOST_PANES - len(self._stage.panes) + 1]:  # One more says why not.
            self.add(entry.identity)

    def show_twice(self) -> None:
        """The second time with no overlay."""
        if self._slides.active:
            self._add(self._slides.active, shows_overlay=False)

    def work_on(self, pane: Pane) -> None:
        """Give that pane napari's canvas, and with it the docks."""
        self._slides.activate(pane.state)

    def show_fields(self, fields: dict[str, FieldOfView]) -> None:
        """Go back to a bookmark. Its slides come back beside each other."""
        wanted = {
            identity: field for identity, field in fields.items() if identity in self._catalogue.entries
        }
        for identity in wanted:
            self.add(identity, partial(self._place, wanted))

    def _place(self, fields: dict[str, FieldOfView]) -> None:
        placed = [pane for pane in self._stage.panes if pane.state and pane.state.identity in fields]
        for pane in placed:
            assert pane.state
            self._following.place(pane, fields[pane.state.identity])
        if placed:
            self._following.bring_along(placed)
