"""Opening slides from the list."""

from psygnal import Signal

from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.cases.listing import Listing
from napari_lymphoma.viewer.state.workspace import Workspace

# Going down a list of hundreds must not keep them all open. A few stay, to go back to and to compare.
MOST_KEPT_OPEN = 5
NEXT_KEY, PREVIOUS_KEY = "PgDown", "PgUp"


class Browsing:
    changed = Signal()

    def __init__(self, workspace: Workspace, canvas: Canvas, listing: Listing) -> None:
        self._slides, self._messages = workspace.slides, workspace.messages
        self._layers, self._listing = canvas.slides, listing
        self._wanted: str | None = None
        self._is_opening = False
        self._from_list: list[str] = []
        """Those that were opened from the list, the latest last."""
        self._slides.active_changed.connect(self._on_active)
        self._slides.asked_for.connect(self.open)
        workspace.catalogue.project_changed.connect(self._on_active)
        for key, step in ((NEXT_KEY, self.next), (PREVIOUS_KEY, self.previous)):
            canvas.keys.bind(key, step, lambda: listing.rows, while_typing=True)

    @property
    def current(self) -> str | None:
        """The slide that she is on: the active one, or one that is opening or could not be opened."""
        return self._wanted or (self._slides.active.identity if self._slides.active else None)

    def _on_active(self) -> None:
        if not self._is_opening:
            self._wanted = None
        self.changed.emit()

    def next(self) -> None:
        self._step(1, "This is the last slide in the list.")

    def previous(self) -> None:
        self._step(-1, "This is the first slide in the list.")

    def _step(self, step: int, at_the_end: str) -> None:
        if identity := self._listing.neighbour(self.current, step):
            self.open(identity)
        else:
            self._messages.tell(at_the_end)

    def open(self, identity: str) -> None:
        """With a key held down, only the slide that she stops at is opened."""
        self._wanted = identity
        self._messages.tell("")
        self.changed.emit()
        if not self._is_opening:
            self._is_opening = True
            if identity in self._from_list or not self._slides.find(identity):
                self._from_list = [each for each in self._from_list if each != identity] + [identity]
            if not self._slides.find(identity):  # The last slide, left on screen, would be read as this one.
                self._slides.activate(None)
            self._layers.open(identity, lambda: self._on_opened(identity))

    def _on_opened(self, identity: str) -> None:
        self._is_opening = False
        if self._wanted and self._wanted != identity:
            self.open(self._wanted)
            return
        if not self._slides.find(identity):
            self._wanted = identity
            self._listing.locate(identity)
        else:
            self._wanted = None
        kept = [state for state in map(self._slides.find, self._from_list) if state]
        self._slides.close(
            *(state for state in kept[:-MOST_KEPT_OPEN] if not (state.is_busy or state.preview))
        )
        self._from_list = [state.identity for state in kept if state in self._slides.all]
        self.changed.emit()
