"""The classes and the brush of a tissue map, and how the map is doing."""

from magicgui.widgets import CheckBox, Slider

from napari_lymphoma.analysis.tissue_map.result import share_text
from napari_lymphoma.models.tissue_map.card import THE_TEST, TissueCard
from napari_lymphoma.training.tissue_map.teaching import NO_STROKES
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.retrain.class_panel import ClassPanel
from napari_lymphoma.viewer.retrain.imports import Imports
from napari_lymphoma.viewer.retrain.tissue.feature import MapTissue
from napari_lymphoma.viewer.retrain.tools import LabelTools
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.forms import form, show_value
from napari_lymphoma.viewer.widgets.parts import Panel, ProgressRow, button, row, say, text

NODE_CLASSES = ("Germinal centre", "Mantle zone", "Paracortex", "Capsule", "Fat")
ADD_CLASSES = "Add a class for each kind of tissue."
START = "Press Paint, and make a stroke or two inside each class. The map follows from the second class on."
LOW_SCORE = 0.8
HELP = (
    "Paint where the map is wrong. 1 to 9 choose a class, Space moves the slide, Esc puts the tool down "
    "and H hides the overlays. Strokes are saved as you go."
)


def _score_text(card: TissueCard) -> str:
    is_low = any(score.split == "strokes" and score.accuracy < LOW_SCORE for score in card.scores)
    return f"{card.headline} {THE_TEST}" if is_low else card.headline


class DrawPanel(Panel):
    def __init__(
        self, workspace: Workspace, canvas: Canvas, feature: MapTissue, tools: LabelTools, imports: Imports
    ) -> None:
        super().__init__()
        self._slides, self._catalogue = workspace.slides, workspace.catalogue
        self._labelling = workspace.labelling
        self._mapping, self._canvas, layer = feature.mapping, canvas, feature.layer
        self.brush = Slider(label="Brush", value=tools.brush_pixels, min=4, max=80, readout=False)
        self.brush.tooltip = "It keeps its size on the screen, so zoom in for finer work"
        self._forms = [form(self.brush)]
        self.classes = ClassPanel(workspace, tools, imports, self._forms[0], self._detail)
        self.node_classes = button("Add the usual classes of a lymph node", self._add_node_classes)
        self.advise = button("Where next?", feature.guide.next_place, "Go to where a stroke would help most")
        self.shown = CheckBox(text="Map")
        self.fill = Slider(label="Fill", value=round(100 * layer.fill), min=0, max=70, readout=False)
        self._forms.append(form(self.fill))
        self.status, self.score, self.advice, self.readout = text(), text(), text(bold=True), text()
        self.lay_out(
            self.classes, self.node_classes, row(self.shown, self._forms[1], self.advise), self.advice,
            self.status, self.score, ProgressRow(self._mapping.task, is_automatic=True), None,
            self.readout, text(HELP),
        )  # fmt: skip
        self.brush.changed.connect(tools.set_brush_pixels)
        self.shown.changed.connect(layer.reveal)
        self.fill.changed.connect(lambda percent: layer.set_fill(percent / 100))
        self.follow(
            self._show, self._mapping.changed, self._catalogue.maps_changed, self._slides.active_changed
        )
        self.follow(self._show_whether_on, canvas.overlays.visibility_changed)
        self.follow(self._show_advice, feature.guide.said)
        self.follow(self._show_readout, canvas.viewer.cursor.events.position)
        self._show_advice("")
        self._show_whether_on()
        self._show()

    def _add_node_classes(self) -> None:
        for name in NODE_CLASSES:
            self._labelling.add_class(name)
        self._labelling.choose_class(NODE_CLASSES[0])

    def _detail(self, name: str) -> str:
        state, model = self._slides.active, self._mapping.model
        if model is None:
            return ""
        if name not in model.classes:
            return (
                "not used"
                if any(note.startswith(f"{name} is") for note in model.card.notes)
                else "no strokes yet"
            )
        if self._mapping.is_behind or not (state and state.mapped):
            return ""
        found = state.mapped.found
        return f"{found.areas()[name]:.3g} mm², {share_text(found.shares()[name])}"

    def _show(self) -> None:
        state, mapping, has_classes = self._slides.active, self._mapping, bool(self._catalogue.map_classes)
        mapped = state.mapped if state else None
        self.classes.show_classes()
        self.node_classes.setVisible(not has_classes)
        self.advise.setEnabled(mapped is not None)
        if state is None:
            status = "Open a slide to draw on."
        elif mapping.problem == NO_STROKES:
            status = START if has_classes else f"{ADD_CLASSES} {START}"
        else:
            notes = mapping.model.card.notes if mapping.model else ()
            status = " ".join(
                filter(None, [mapping.problem, *notes, *(mapped.found.details if mapped else ())])
            )
        say(self.status, status)
        self.status.setStyleSheet("" if mapped else "font-weight: bold")
        if mapping.model is None or mapping.is_scored:  # The last score stays until the next is ready.
            say(self.score, _score_text(mapping.model.card) if mapping.model else "")
        self.score.setEnabled(mapping.is_scored)

    def _show_advice(self, advice: str) -> None:
        say(self.advice, advice)

    def _show_whether_on(self) -> None:
        overlays = self._canvas.overlays
        show_value(self.shown, overlays.is_visible(layers.TISSUE_MAP) or not overlays.get(layers.TISSUE_MAP))

    def _show_readout(self) -> None:
        state, name = self._slides.active, None
        if state and state.mapped and self.isVisible():
            name = state.mapped.found.name_at(
                *self._canvas.camera.to_pixels(self._canvas.viewer.cursor.position)
            )
        self.readout.setText(f"Under the cursor: {name}" if name else "")
