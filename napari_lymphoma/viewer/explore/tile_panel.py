"""The selected tile: its picture, its Grad-CAM and how each classifier voted."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtWidgets import QLabel

from napari_lymphoma import tile_heatmaps
from napari_lymphoma.analysis.tiles.heatmap import blended
from napari_lymphoma.analysis.tiles.judged import JudgedTiles
from napari_lymphoma.analysis.tiles.nuclear_evidence import is_readable, nuclear_evidence
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.heat import heat_in
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.tissue_map.model import GRADCAM_NOTE
from napari_lymphoma.viewer.explore.cloud import similar_tiles
from napari_lymphoma.viewer.explore.gradcam import OFF, SCOPES, GradCamLayer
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
        self._mapped: object = None
        self.scope = choice_of(*SCOPES, label="Grad-CAM of", value=gradcam.scope)
        self.label = Choice(label="For the class")
        self.plain, self.heat = QLabel(), QLabel()
        for picture in (self.plain, self.heat):
            picture.setFixedSize(SIDE, SIDE)
        self.caption, self.no_heat, self.note, self.votes = text(bold=True), text(), text(), Table()
        self.means, self.in_words = text(HEAT_MEANS), text()
        self._wording = self.own_task(workspace.jobs)
        self.similar = button(
            "Find similar", self._find_similar, "Select the nearest tiles in the open slides"
        )
        self._form = form(self.scope, self.label)
        self.lay_out(
            self._form, ProgressRow(gradcam.task), self.no_heat,
            self.caption, self.in_words, row(self.plain, self.heat, None), self.means, self.similar,
            advanced(self.votes, self.note), None,
        )  # fmt: skip
        self.scope.changed.connect(gradcam.set_scope)
        self.follow(self._show_off, gradcam.turned_off)
        self.label.changed.connect(self._on_class_chosen)
        self.follow(self._show_model, self._models.changed)
        self.follow(self._on_tiles, self._slides.tiles_changed)
        self.follow(self._show_tile, self._slides.selection_changed)
        self.follow(self._show_why_no_heat, gradcam.noted)
        self._show_model()
        self._show_why_no_heat("")

    def _show_off(self) -> None:
        show_value(self.scope, OFF)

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
        mapped = self._slides.shown_map
        model = mapped.model if mapped else self._models.model
        if model:
            self.label.offer([(name, n) for n, name in enumerate(model.classes)], self._gradcam.label)
            self._gradcam.label = self.label.value
            self.note.setText(model.gradcam_note if isinstance(model, Model) else GRADCAM_NOTE)
            has_none = isinstance(model, Model) and (model.imported is not None or is_readable(model))
            self._form.native.setVisible(not has_none)
            self.means.setText(self.note.text() if has_none else HEAT_MEANS)
        self._show_tile()

    def _on_tiles(self) -> None:
        """A tissue map's model comes with its patches, and changes with each stroke."""
        mapped = self._slides.shown_map
        if mapped is not self._mapped:
            self._mapped = mapped
            self._show_model()
        else:
            self._show_in_words()

    def _show_votes(self, result: JudgedTiles, tile: int) -> None:
        if not isinstance(result, TileMap):  # A tissue map has one classifier.
            self.votes.fill([], [])
            return
        voters = [("all together", result.probabilities[tile])]
        voters += zip(result.about.voters, result.votes[tile], strict=True)
        has_votes = result.is_judged[tile] or result.is_guessed[tile]
        rows = [[name, *(f"{share:.0%}" for share in vote.tolist())] for name, vote in voters]
        self.votes.fill(["Classifier", *result.classes], rows if has_votes else [])

    def _show_in_words(self) -> None:
        """A nuclear model's evidence: of the first selected tile, or with none of the whole slide."""
        state, result, model = self._slides.active, self._slides.shown_diagnosis, self._models.model
        self._wording.cancel()
        say(self.in_words, "")
        if state and result and model and is_readable(model) and not state.is_busy:
            rows = state.selection[:1].tolist() or None

            def done(words: str) -> None:
                say(self.in_words, words and ("" if rows else "The whole slide. ") + words)

            self._wording.start(lambda run: nuclear_evidence(model, result, rows), done)

    def _show_tile(self) -> None:
        state = self._slides.active
        self._picturing.cancel()
        self.plain.clear()
        self.heat.clear()
        self.similar.setEnabled(bool(state and len(state.selection)))
        self._show_in_words()
        if not (state and state.tiles and len(state.selection)):
            self.caption.setText("Click a tile on an analysed or mapped slide.")
            self.votes.fill([], [])
            return
        tiles, tile, count = state.tiles, int(state.selection[0]), len(state.selection)
        if tiles.is_judged[tile]:
            self._follow_leaning(int(tiles.leading[tile]))
        self.caption.setText(f"First of {count}. " * (count > 1) + tiles.describe_tile(tile))
        self._show_votes(tiles, tile)
        if self.isVisible():  # Grad-CAM loads torch, which a click with this tab hidden should not.
            self._show_pictures(state, tiles, tile)

    def _heat_finder(self, state: SlideState, window: np.ndarray) -> Callable[[], np.ndarray] | None:
        """Made on the GUI thread, and called on a worker."""
        model, label, device, slide = (
            self._models.model,
            self._gradcam.label,
            self._models.device,
            state.slide,
        )
        if state.is_mapping and state.mapped:
            return partial(heat_in, slide, state.mapped.model, state.mapped.found, window, label, device)
        if model is None or model.explainer is None:
            return None
        # The result has judged the tile already, so it need not be encoded again to do so.
        return lambda: tile_heatmaps(slide, model, window[None], device, unfamiliar=True)[0, label]

    def _show_pictures(self, state: SlideState, tiles: JudgedTiles, tile: int) -> None:
        find_heat = self._heat_finder(state, tiles.window(tile))

        def show(place: QLabel, pixels: np.ndarray) -> None:
            place.setPixmap(pixmap(pixels))

        def work(run: Run) -> None:
            picture = state.picture(tiles, tile, SIDE)
            run.post(show, self.plain, picture)
            if find_heat and tiles.is_judged[tile]:
                run.post(self.heat.setText, "Working out Grad-CAM…")
                run.post(show, self.heat, blended(picture, find_heat()))

        self._picturing.start(work)

    def _find_similar(self) -> None:
        state, results = self._slides.active, self._slides.comparable_tiles()
        if state and state.tiles and len(state.selection):
            query = state.tiles.embedding[state.selection[0]]

            def done(found: dict[SlideState, np.ndarray]) -> None:
                if results == self._slides.comparable_tiles():
                    self._slides.select(found)

            self._searching.start(lambda run: similar_tiles(results, query), done)
