"""The Analyse dock: the slide, its model, and the button that runs one on the other."""

from magicgui.widgets import CheckBox

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.models.card import RESEARCH_USE
from napari_lymphoma.viewer.analyse.advanced_panel import AdvancedPanel
from napari_lymphoma.viewer.analyse.feature import Analyse
from napari_lymphoma.viewer.analyse.result_panel import ResultPanel
from napari_lymphoma.viewer.canvas import regions
from napari_lymphoma.viewer.canvas.canvas import TOGGLE_KEY, Canvas
from napari_lymphoma.viewer.canvas.layers import PLUGIN
from napari_lymphoma.viewer.canvas.regions import WHOLE, WITHIN
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.forms import Choice, PixelSize, choice_of, form, show_value
from napari_lymphoma.viewer.widgets.parts import (
    NO_MAP,
    Panel,
    ProgressRow,
    TickList,
    Tools,
    advanced,
    button,
    main_button,
    row,
    say,
    text,
)

MAP_HINT = "For follicles and their areas, choose Map tissue in Retrain."
GONE = "The project has this model's map, but not the model. Analyse uses {}."


class AnalysePanel(Panel):
    def __init__(self, workspace: Workspace, canvas: Canvas, feature: Analyse) -> None:
        super().__init__()
        self._slides, self._models, self._catalogue = workspace.slides, workspace.models, workspace.catalogue
        self._messages, self._canvas, self._feature = workspace.messages, canvas, feature
        masking = feature.masking
        self.slide, self.model = Choice(), Choice(label="Model")
        self.mpp = PixelSize()
        self.mask = CheckBox(text="Tissue mask", tooltip="See and correct what will be analysed")
        self.mask_tools = Tools(masking.use_tool, "pan_zoom", paint="Add", erase="Take away")
        self.scope, self.within = choice_of(WHOLE, regions.VIEW, regions.DRAWN, WITHIN), TickList()
        self.open = button("Open…", self._open)
        self.close_slide = button("Close", self._close, "Its work is saved, and it stays in Cases")
        self.start = main_button("Analyse", self._analyse)
        self.mpp_source, self.accuracy, self.progress = text(), text(), ProgressRow()
        self.result = ResultPanel(workspace, canvas, feature)
        self.advanced = AdvancedPanel(workspace, canvas, feature.exporting)
        self._forms = form(self.mpp), form(self.model)
        self.lay_out(
            row(self.slide, self.open, self.close_slide),
            ProgressRow(canvas.slides.overview),
            row(self._forms[0], self.mask),
            self.mpp_source,
            ProgressRow(masking.task),
            self.mask_tools,
            self._forms[1],
            self.accuracy,
            row(self.scope, self.start, self.result.export),
            self.within,
            ProgressRow(feature.exporting.task),
            self.progress,
            self.result,
            None,
            ProgressRow(feature.exporting.batch),
            advanced(self.advanced, on_unfold=self.advanced.refresh),
            text(f"{MAP_HINT} {TOGGLE_KEY} hides and shows the overlays. {RESEARCH_USE}"),
        )
        self.slide.changed.connect(self._on_slide)
        self.model.changed.connect(self._on_model)
        self.mpp.changed.connect(self._on_mpp)
        self.mask.changed.connect(lambda on: masking.show() if on else masking.hide())
        self.scope.changed.connect(self._on_scope)
        slides = self._slides
        self.follow(self._show_slide, slides.active_changed, slides.closed, slides.entry_changed)
        self.follow(self._show_model, self._models.changed, self._catalogue.models_changed)
        self.follow(self._show_mask, masking.changed)
        self.follow(self._show_within, self._catalogue.maps_changed)
        self._show_model()
        self._show_mask()
        self._show_within()

    def _on_scope(self, scope: str) -> None:
        if scope == regions.DRAWN:
            self._canvas.regions.start_drawing()
        elif scope == WITHIN and not self._catalogue.map_classes:
            self._messages.tell(NO_MAP)
        self._show_within()

    def _show_within(self) -> None:
        self.within.offer_if(self.scope.value == WITHIN, self._catalogue.map_classes)

    def _open(self) -> None:
        if path := dialogs.ask_path(self, "Open a slide", "open"):
            try:
                self._canvas.viewer.open(str(path), plugin=PLUGIN)
            except LymphomaError as error:
                self._messages.complain(str(error))

    def _close(self) -> None:
        if self._slides.active:
            self._slides.close(self._slides.active)

    def _on_slide(self, identity: str) -> None:
        self._slides.activate(self._slides.find(identity))

    def _on_model(self, identity: str) -> None:
        self._models.choose(identity, self._slides.active)

    def _on_mpp(self, mpp: float) -> None:
        if self._slides.active:
            self._slides.describe(self._slides.active, mpp=mpp or None)
            self._show_slide()

    def _analyse(self) -> None:
        scope, region = self.scope.value, None
        if scope == regions.VIEW:
            region = self._canvas.regions.in_view()
        elif scope == regions.DRAWN and (region := self._canvas.regions.drawn()).is_empty:
            self._messages.complain("Draw a region on the slide first.")
            self._canvas.regions.start_drawing()
            return
        elif scope == WITHIN and not self.within.ticked():
            self._messages.complain(
                "Tick the classes to diagnose." if self._catalogue.map_classes else NO_MAP
            )
            return
        self._feature.masking.hide()
        self._feature.analysing.analyse(region, self.within.ticked() if scope == WITHIN else ())

    def _scale(self) -> tuple[float, str]:
        """The pixel size, and where it is from."""
        state, model = self._slides.active, self._models.model
        if state is None:
            return 0, "Drop a slide on the window, or press Open."
        try:
            scale = state.slide.scale_or(model.recipe.tiling.mpp) if model else state.slide.scale
        except LymphomaError:
            scale = None
        return (
            (scale.x, str(scale)) if scale else (0, "The file does not give its pixel size. Type it above.")
        )

    def _show_slide(self) -> None:
        state, (mpp, source) = self._slides.active, self._scale()
        options = [(each.entry.title, each.identity) for each in self._slides.all]
        self.slide.offer(options, state and state.identity)
        show_value(self.mpp, mpp)
        self.mpp_source.setText("\n".join([source, *(state.slide.description.notes if state else ())]))
        self.progress.watch(self._feature.analysing.task(state) if state else None)
        for widget in (self.mpp.native, self.mask.native, self.start, self.close_slide):
            widget.setEnabled(state is not None)

    def _show_model(self) -> None:
        state, cards, chosen = self._slides.active, self._catalogue.cards, self._models.chosen
        earlier = {key: answer.model_name for key, answer in (state.entry.answers if state else {}).items()}
        gone = {
            key: f"{earlier.get(key, 'A model')} (map only)" for key in (*earlier, chosen) if key not in cards
        }
        names = {key: card.name for key, card in cards.items()} | (gone if cards else {})
        self.model.offer([(name, key) for key, name in names.items()], chosen)
        if state and state.preview:
            say(self.accuracy, f"Preview of the model in training. {state.preview.card.headline}")
        elif chosen in cards:
            say(self.accuracy, cards[chosen].headline)
        else:
            current = cards.get(self._catalogue.current)
            say(self.accuracy, GONE.format(current.name) if current else "")
        self._show_slide()

    def _show_mask(self) -> None:
        masking = self._feature.masking
        show_value(self.mask, masking.is_on)
        self.mask_tools.setVisible(bool(masking.layer))
        self.mask_tools.show_tool(masking.layer.mode if masking.layer else "")
