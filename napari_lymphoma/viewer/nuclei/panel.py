"""The Nuclei dock: where to count, and in what stain."""

from magicgui.widgets import SpinBox

from napari_lymphoma.analysis.nuclei.blocks import trusted_scale
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.features.nuclei import instanseg
from napari_lymphoma.features.nuclei.detectors import BUILT_IN, INSTANSEG
from napari_lymphoma.features.nuclei.stains import DAB, HE, STAIN_NAMES
from napari_lymphoma.models.card import RESEARCH_USE
from napari_lymphoma.slides.marks import OUTLINE
from napari_lymphoma.viewer.canvas.canvas import TOGGLE_KEY, Canvas
from napari_lymphoma.viewer.canvas.regions import VIEW, WHOLE, WITHIN
from napari_lymphoma.viewer.nuclei.feature import NucleiFeature
from napari_lymphoma.viewer.nuclei.gallery_panel import GalleryPanel
from napari_lymphoma.viewer.nuclei.regions_panel import RegionsPanel
from napari_lymphoma.viewer.nuclei.result_panel import ResultPanel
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
    main_button,
    one_line,
    row,
    say,
    tabs,
    text,
)

OUTLINES = "Outlines"
DRAW = "Drag around the area to count, then press Count."
AT_FIRST = (
    f"Count finds the nuclei on H&E, or on an immunostain such as Ki-67. {TOGGLE_KEY} hides and shows them."
)
DOWNLOAD = "InstanSeg downloads its model from GitHub the first time that it is used (Apache-2.0)."


class NucleiPanel(Panel):
    def __init__(self, workspace: Workspace, canvas: Canvas, feature: NucleiFeature) -> None:
        super().__init__()
        self._slides, self._stage, self._catalogue = workspace.slides, workspace.stage, workspace.catalogue
        self._messages, self._counting = workspace.messages, feature.counting
        self.scope, self.within = choice_of(VIEW, OUTLINES, WITHIN, WHOLE), TickList()
        self.draw = Tools(self._stage.use, "", **{OUTLINE: "Draw"})
        self.start = main_button("Count", self._count)
        self.stain, self.mpp = Choice(label="Stain"), PixelSize()
        self.slide = one_line()
        self.about, self.progress = text(), ProgressRow()
        self.result = ResultPanel(workspace, canvas, feature, self._detector)
        self.regions = RegionsPanel(workspace, canvas, feature.counting)
        self.gallery = GalleryPanel(workspace, canvas, feature.counting)
        self.tabs = tabs({"Regions": self.regions, "Largest nuclei": self.gallery})
        self.large = SpinBox(label="Large from, µm²", min=5, max=400, step=5)
        self.large.native.setKeyboardTracking(False)
        self.detector = Choice([("Built-in", BUILT_IN), ("InstanSeg", INSTANSEG)], label="Detector")
        self._forms = form(self.stain, self.mpp), form(self.large, self.detector)
        self.lay_out(
            self.slide, row(self.scope, self.draw, self.start), self.within, self._forms[0], self.about,
            self.progress, self.result, self.tabs, None, advanced(self._forms[1]), text(RESEARCH_USE),
        )  # fmt: skip
        self.tabs.parent().layout().setStretchFactor(self.tabs, 1)
        self.scope.changed.connect(self._on_scope)
        self.stain.changed.connect(lambda stain: self._counting.set_stain(stain or None))
        self.mpp.changed.connect(self._on_mpp)
        self.large.changed.connect(lambda um2: self._counting.set_threshold(large_um2=um2))
        self.detector.changed.connect(self._on_detector)
        self.follow(self._show, self._counting.changed, self._stage.tool_changed)
        self.follow(self._show_scope, self._catalogue.maps_changed)
        self._show()
        self._show_scope()

    def _detector(self) -> str:
        return str(self.detector.value)

    def _on_detector(self, detector: str) -> None:
        if detector == INSTANSEG and not instanseg.is_installed():
            self._messages.complain(instanseg.NOT_INSTALLED)
        elif detector == BUILT_IN or dialogs.confirm(self, DOWNLOAD, "Use InstanSeg"):
            return
        show_value(self.detector, BUILT_IN)

    def _on_mpp(self, mpp: float) -> None:
        if self._slides.active:
            self._slides.describe(self._slides.active, mpp=mpp or None)
            self._show()

    def _has_outlines(self) -> bool:
        return (
            any(mark.kind == OUTLINE for mark in self._slides.active.marks) if self._slides.active else False
        )

    def _on_scope(self, scope: str) -> None:
        if scope == OUTLINES and self._slides.active and not self._has_outlines():
            self._stage.use(OUTLINE)
        elif scope == WITHIN and not self._catalogue.map_classes:
            self._messages.tell(NO_MAP)
        self._show_scope()

    def _show_scope(self) -> None:
        self.within.offer_if(self.scope.value == WITHIN, self._catalogue.map_classes)
        self.draw.setVisible(self.scope.value == OUTLINES)

    def _count(self) -> None:
        scope, detector = self.scope.value, self._detector()
        if scope == VIEW:
            self._counting.count_view(detector)
        elif scope == WHOLE:
            self._counting.count_whole(detector)
        elif scope == OUTLINES and self._has_outlines():
            self._counting.count_outlines(detector)
        elif scope == OUTLINES:
            self._messages.complain("Draw an outline on the slide first.")
            self._stage.use(OUTLINE)
        elif self.within.ticked():
            self._counting.count_classes(self.within.ticked(), detector)
        else:
            self._messages.complain(
                "Tick the classes to count in." if self._catalogue.map_classes else NO_MAP
            )

    def _scale(self) -> tuple[float, str]:
        """The pixel size, and what stands in the way of a count."""
        if (state := self._slides.active) is None:
            return 0, "Open a slide first."
        scale = state.slide.scale
        try:
            return trusted_scale(state.slide).x, ""
        except LymphomaError as error:
            return scale.x if scale and scale.source != "objective" else 0, str(error)

    def _show(self) -> None:
        tracked, (mpp, obstacle) = self._counting.active, self._scale()
        counts = tracked and tracked.counts
        seeming = (
            f"Looks like {STAIN_NAMES[tracked.drawn.search.palette.stain]}"
            if tracked and tracked.drawn
            else "By its colours"
        )
        options = [(seeming, ""), *((STAIN_NAMES[stain], stain) for stain in (HE, DAB))]
        self.stain.offer(options, (counts and counts.scoring.stain) or "")
        show_value(self.mpp, mpp)
        self.slide.setText(self._slides.active.entry.title_with_stain if self._slides.active else "")
        if counts:
            show_value(self.large, round(counts.scoring.large_um2))
        has_counts = bool(counts and counts.counts)
        say(self.about, obstacle or (DRAW if self._stage.tool == OUTLINE else "" if has_counts else AT_FIRST))
        self.progress.watch(tracked.counting if tracked else None)
        self.draw.show_tool(self._stage.tool)
        self.tabs.setVisible(has_counts)
        for widget in (self.start, self.draw, self.stain.native, self.mpp.native, self.large.native):
            widget.setEnabled(tracked is not None)
