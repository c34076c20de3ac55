"""The active slide's result, in words and as a legend."""

from magicgui.widgets import CheckBox, Slider

from napari_lymphoma.analysis.tiles.findings import UNFAMILIAR_MEANS
from napari_lymphoma.analysis.tiles.overlay import ATTENTION_MEANS, map_legend
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.models.calibration import UNFAMILIAR
from napari_lymphoma.viewer.analyse.export_dialog import ask_export
from napari_lymphoma.viewer.analyse.feature import Analyse
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.forms import Choice, form, show_value
from napari_lymphoma.viewer.widgets.parts import (
    Panel,
    Table,
    button,
    column,
    row,
    say,
    swatch,
    text,
)

LEADING = ""
REGION_SHARE_OF_CANVAS = 0.7
MAPPING = "You are mapping tissue. The map's areas and its export are in Retrain."
OUT_OF_DATE = "The tissue mask has changed since; press Analyse."
MAP_HAS_CHANGED = "The tissue map has changed since; press Analyse."


class ResultPanel(Panel):
    def __init__(self, workspace: Workspace, canvas: Canvas, feature: Analyse) -> None:
        super().__init__()
        self._slides, self._models = workspace.slides, workspace.models
        self._canvas, self._feature = canvas, feature
        self.verdict, self.details, self.scale, self.readout = text(bold=True), text(), text(), text()
        self._catalogue, self.of_case = workspace.catalogue, text()
        self.of_case.setStyleSheet("border-left: 4px solid gray; padding: 4px")
        self.whole = button("Back to the whole slide's result", self._show_whole)
        self.go_to_region = button("Go to that region", self._go_to_region)
        self.shown = Choice()
        self.map = CheckBox(text="Map of", tooltip="Show the map")
        self.strength = Slider(label="Strength", value=100, min=10, max=100, readout=False)
        self.legend = Table()
        self.guesses = CheckBox(text="Show its guesses anyway")
        self.guesses.tooltip = "On unfamiliar tissue. They do not count towards the answer."
        self.outline = CheckBox(
            text="Outline excluded areas", tooltip="Blur, ink, folds and near-empty tiles"
        )
        self.overrule = CheckBox(text="Use excluded tiles anyway")
        self.overrule.tooltip = "The selected ones, or all if none is selected."
        self.export = button("Export…", self._export, "Tables, GeoJSON for QuPath, maps and a report")
        self._strength_form = form(self.strength)
        self._map_form = column(row(self.map, self.shown), self._strength_form)
        self.leave_mapping = button("Show the diagnosis instead", workspace.purpose.leave_mapping)
        self._mapping = column(text(MAPPING), self.leave_mapping)
        self.lay_out(
            self._mapping, self.verdict, self.whole, self.guesses, self.details, self.go_to_region,
            self.of_case, self._map_form, self.scale, self.legend, self.outline, self.overrule,
            self.readout,
        )  # fmt: skip
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.shown.changed.connect(lambda name: feature.map.show_class(name or None))
        self.map.changed.connect(self._switch_map)
        self.strength.changed.connect(self._set_strength)
        self.guesses.changed.connect(feature.analysing.show_guesses)
        self.outline.changed.connect(feature.exclusions.show)
        self.overrule.changed.connect(feature.analysing.overrule)
        changes = self._slides.result_changed, self._slides.entry_changed, workspace.catalogue.classes_changed
        self.follow(self._show, *changes, feature.map.changed, feature.analysing.bounds.changed)
        self.follow(
            self._show_readout, canvas.viewer.cursor.events.position, canvas.overlays.visibility_changed
        )
        self.follow(self._show_case, workspace.catalogue.entries_changed)
        self.follow(self._show_whether_on, canvas.overlays.visibility_changed)
        self._show()

    def _show(self) -> None:
        state, result = self._slides.active, self._slides.shown_diagnosis
        self._mapping.setVisible(bool(state and state.is_mapping))
        self.export.setEnabled(bool(state and result and not state.is_busy))
        self._show_words(state, result)
        self._show_case()
        self._show_legend(result)
        self.guesses.visible = bool(result and ((result.calls == UNFAMILIAR) & ~result.is_fat).any())
        self.outline.visible = self.overrule.visible = bool(result and result.faults.any())
        show_value(self.guesses, bool(result and result.about.guesses))
        show_value(self.outline, self._feature.exclusions.shown)
        show_value(self.overrule, bool(result and result.overruled.any()))
        self.readout.setText("")

    def _show_case(self) -> None:
        state, result = self._slides.active, self._slides.shown_diagnosis
        answered = self._catalogue.answers.get(state.identity) if state else None
        if (
            state
            and result
            and answered
            and answered.case
            and answered.case.card.identity == result.model_identity
        ):
            case = answered.case
            say(
                self.of_case,
                f"Case {state.entry.case}, from {case.basis}: {case.answer} {case.evidence_text}",
            )
        else:
            say(self.of_case, "")

    def _show_words(self, state: SlideState | None, result: TileMap | None) -> None:
        say(self.verdict, result.answer if result else "")
        self.verdict.setToolTip(UNFAMILIAR_MEANS if result and result.call == "unfamiliar" else "")
        self.go_to_region.setVisible(bool(result and result.findings.regions))
        self.whole.setVisible(False)
        if not (state and result):
            say(self.details, "")
            return
        model, said_above = result.about.card.identity, (result.about.card.caution, *result.about.notes)
        details = [line for line in result.details if line not in said_above]
        stored = state.entry.answers.get(model)
        if result.about.complete and stored and stored.mask_digest != state.entry.mask_digest:
            details.insert(0, OUT_OF_DATE)
        if self._feature.analysing.bounds.is_out_of_date:
            details.insert(0, MAP_HAS_CHANGED)
        say(self.details, " ".join(details))
        self.whole.setVisible(
            bool(state.entry.answer(model)) and not (result.about.complete or state.is_busy)
        )

    def _show_legend(self, result: TileMap | None) -> None:
        shown = self._feature.map.shown_class
        has_map = bool(result and (result.is_judged | result.is_guessed).any())
        self._map_form.setVisible(has_map)
        self._show_whether_on()
        each = [(f"the probability of {name}", name) for name in (result.classes if result else ())]
        if result and result.attention is not None:
            each.insert(0, ("attention: where it looked", layers.ATTENTION))
        self.shown.offer([("the leading class", LEADING), *each], shown or LEADING)
        scale = (
            ATTENTION_MEANS
            if shown == layers.ATTENTION
            else f"Black is 0%, and the full colour of {shown} is 100%."
        )
        say(self.scale, scale if shown and has_map else "")
        entries = map_legend(result, self._models.colours()) if result else []
        rows = [[entry.caption, f"{entry.mm2:.3g}", str(entry.tiles.sum())] for entry in entries]
        is_coloured = result and result.is_judged.any() and not shown
        icons = None if shown else [swatch(entry.colour, entry.alpha) for entry in entries]
        self.legend.fill(
            ["Colour (stronger is surer)" if is_coloured else "Tissue", "mm²", "tiles"], rows, icons
        )

    def _show_readout(self) -> None:
        result = self._slides.shown_diagnosis
        tile = self._canvas.selection.row_at(self._canvas.viewer.cursor.position)
        if result and tile is not None and self._canvas.overlays.is_visible(layers.MAP):
            self.readout.setText(f"Under the cursor: {result.describe_tile(tile)}")
        else:
            self.readout.setText("")

    def _show_whether_on(self) -> None:
        show_value(self.map, self._canvas.overlays.is_visible(layers.MAP))

    def _switch_map(self, on: bool) -> None:
        self._feature.map.draw()  # She may have deleted its layer.
        self._canvas.overlays.set_visible(layers.MAP, on)

    def _set_strength(self, percent: int) -> None:
        if layer := self._canvas.overlays.get(layers.MAP):
            layer.opacity, layer.visible = percent / 100, True

    def _show_whole(self) -> None:
        if self._slides.active:
            self._feature.analysing.show_whole(self._slides.active)

    def _go_to_region(self) -> None:
        """The largest that leans to another class than its slide."""
        state = self._slides.active
        if state and state.result and (regions := state.result.findings.regions):
            self._canvas.camera.look_at(regions[0].box, REGION_SHARE_OF_CANVAS)

    def _export(self) -> None:
        if answers := ask_export(self, self._feature.exporting.last_folder):
            self._feature.exporting.export(**answers)
