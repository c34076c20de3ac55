"""The selected tile: its picture, its Grad-CAM and how each classifier voted."""

import numpy as np
from qtpy.QtWidgets import QLabel

from napari_lymphoma import tile_heatmaps
from napari_lymphoma.analysis.tiles.heatmap import blended
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.viewer.explore.cloud import similar_tiles
from napari_lymphoma.viewer.explore.gradcam import SCOPES, GradCamLayer
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.forms import Choice, choice_of, form, show_value
from napari_lymphoma.viewer.widgets.parts import (
    Panel,
    ProgressRow,
    Table,
    advanced,
    button,
    pixmap,
    row,
    say,
    text,
)

SIDE = 148
HEAT_MEANS = "Yellow is the strongest evidence for the class, on one scale for all tiles."


class TilePanel(Panel):
    def __init__(self, workspace: Workspace, gradcam: GradCamLayer) -> None:
        super().__init__()
        self._slides, self._models, self._gradcam = workspace.slides, workspace.models, gradcam
        self._picturing, self._searching = self.own_task(workspace.jobs), self.own_task(workspace.jobs)
        self._follows_tile = True
        self.scope = choice_of(*SCOPES, label="Grad-CAM of", value=gradcam.scope)
        self.label = Choice(label="For the class")
        self.plain, self.heat = QLabel(), QLabel()
        for picture in (self.plain, self.heat):
            picture.setFixedSize(SIDE, SIDE)
        self.caption, self.no_heat, self.note, self.votes = text(bold=True), text(), text(), Table()
        self.similar = button(
            "Find similar", self._find_similar, "Select the nearest tiles in the open slides"
        )
        self._form = form(self.scope, self.label)
        self.lay_out(
            self._form, ProgressRow(gradcam.task), self.no_heat,
            self.caption, row(self.plain, self.heat, None), text(HEAT_MEANS), self.similar,
            advanced(self.votes, self.note), None,
        )  # fmt: skip
        self.scope.changed.connect(gradcam.set_scope)
        self.label.changed.connect(self._on_class_chosen)
        self.follow(self._show_model, self._models.changed)
        self.follow(self._show_tile, self._slides.selection_changed)
        self.follow(self._show_why_no_heat, gradcam.noted)
        self._show_model()
        self._show_why_no_heat("")

    def _show_why_no_heat(self, reason: str) -> None:
        say(self.no_heat, reason)

    def showEvent(self, event: object) -> None:
        self._show_tile()

    def _on_class_chosen(self, label: int) -> None:
        self._follows_tile = False
        self._gradcam.set_class(label)
        self._show_tile()

    def _follow_leaning(self, label: int) -> None:
        """Until she picks a class, heat is for the one that the caption names, which she takes it to be."""
        if self._follows_tile and label != self._gradcam.label and label in self.label.choices:
            show_value(self.label, label)
            self._gradcam.set_class(label)

    def _show_model(self) -> None:
        if model := self._models.model:
            self.label.offer([(name, n) for n, name in enumerate(model.classes)], self._gradcam.label)
            self._gradcam.label = self.label.value
            self.note.setText(model.gradcam_note)
        self._show_tile()

    def _show_votes(self, result: TileMap, tile: int) -> None:
        voters = [("all together", result.probabilities[tile])]
        voters += zip(result.about.voters, result.votes[tile], strict=True)
        has_votes = result.is_judged[tile] or result.is_guessed[tile]
        rows = [[name, *(f"{share:.0%}" for share in vote.tolist())] for name, vote in voters]
        self.votes.fill(["Classifier", *result.classes], rows if has_votes else [])

    def _show_tile(self) -> None:
        state = self._slides.active
        self._picturing.cancel()
        self.plain.clear()
        self.heat.clear()
        self.similar.setEnabled(bool(state and len(state.selection)))
        if not (state and state.result and len(state.selection)):
            self.caption.setText("Click a tile on an analysed slide.")
            self.votes.fill([], [])
            return
        result, tile, count = state.result, int(state.selection[0]), len(state.selection)
        if result.is_judged[tile]:
            self._follow_leaning(int(result.leading[tile]))
        self.caption.setText(f"First of {count}. " * (count > 1) + result.describe_tile(tile))
        self._show_votes(result, tile)
        if self.isVisible():  # Grad-CAM loads torch, which a click with this tab hidden should not.
            self._show_pictures(state, result, tile)

    def _show_pictures(self, state: SlideState, result: TileMap, tile: int) -> None:
        model, label, device = self._models.model, self._gradcam.label, self._models.device

        def show(place: QLabel, pixels: np.ndarray) -> None:
            place.setPixmap(pixmap(pixels))

        def work(run: Run) -> None:
            picture = state.picture(result.boxes[tile], SIDE)
            run.post(show, self.plain, picture)
            if model and model.explainer and result.is_judged[tile]:
                run.post(self.heat.setText, "Working out Grad-CAM…")
                window = result.grid.windows(result.boxes[[tile]])
                # The result has judged the tile already, so it need not be encoded again to do so.
                heat = tile_heatmaps(state.slide, model, window, device, unfamiliar=True)
                run.post(show, self.heat, blended(picture, heat[0, label]))

        self._picturing.start(work)

    def _find_similar(self) -> None:
        state, results = self._slides.active, self._slides.comparable_results()
        if state and state.result and len(state.selection):
            query = state.result.embedding[state.selection[0]]

            def done(found: dict[SlideState, np.ndarray]) -> None:
                if results == self._slides.comparable_results():
                    self._slides.select(found)

            self._searching.start(lambda run: similar_tiles(results, query), done)
