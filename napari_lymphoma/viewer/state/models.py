"""The model of the active slide. Each slide keeps its own, so that its map stays."""

from psygnal import Signal

from napari_lymphoma.analysis.tiles.overlay import class_colours
from napari_lymphoma.models.model import Model
from napari_lymphoma.project.project import Project
from napari_lymphoma.viewer.state.catalogue import Catalogue
from napari_lymphoma.viewer.state.jobs import Task
from napari_lymphoma.viewer.state.slides import OpenSlides, SlideState


class ModelChoice:
    changed = Signal()

    def __init__(self, catalogue: Catalogue, slides: OpenSlides, loading: Task) -> None:
        self._catalogue, self._slides, self._loading = catalogue, slides, loading
        self._loaded: Model | None = None
        self._announced: object = None
        self.device = "auto"
        for signal in (catalogue.models_changed, slides.active_changed, slides.entry_changed):
            signal.connect(self._follow)

    def chosen_for(self, state: SlideState | None) -> str:
        """An identity. The project may hold that model's result and not the model."""
        current = self._catalogue.current
        return state.entry.shown_model(current) if state else current

    @property
    def chosen(self) -> str:
        return self.chosen_for(self._slides.active)

    @property
    def model(self) -> Model | None:
        """The chosen model or its stand-in; None while it loads, or if the project does not have it."""
        if self._slides.active and self._slides.active.preview:
            return self._slides.active.preview
        is_chosen = self._loaded and self._loaded.card == self._catalogue.cards.get(self.chosen)
        return self._loaded if is_chosen else None

    def colours(self) -> dict[str, str]:
        """The project's classes, and any others that the active slide's map has."""
        state, model, classes = self._slides.active, self.model, self._catalogue.classes
        shown = state.result.classes if state and state.result else model.classes if model else ()
        return classes | class_colours(shown, classes)

    def choose(self, identity: str, state: SlideState | None) -> None:
        """For this slide, and for those that have no map yet."""
        if state in self._slides.all and state:
            self._slides.describe(state, model=identity)

        def edit(project: Project) -> None:
            if identity in project.models:
                project.models.choose(identity)

        self._catalogue.change(edit)

    def preview(self, state: SlideState, model: Model | None) -> None:
        state.preview = model
        self._follow()

    def _follow(self) -> None:
        card, project = self._catalogue.cards.get(self.chosen), self._catalogue.project
        now = project, self.chosen, card, self.model
        if now == self._announced:
            return
        self._announced = now
        if card and self.model is None:
            self._loading.start(lambda run: project.models.load(card.identity), self._use)
        else:
            self._offer_classes()
        self.changed.emit()

    def _use(self, model: Model) -> None:
        self._loaded = model
        self._follow()

    def _offer_classes(self) -> None:
        model = self.model
        if model and not set(model.classes) <= set(self._catalogue.classes):
            self._catalogue.change(lambda project: [project.labels.add_class(name) for name in model.classes])
