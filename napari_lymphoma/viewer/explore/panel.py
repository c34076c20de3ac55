"""The Explore dock."""

from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.explore.cloud_panel import CloudPanel
from napari_lymphoma.viewer.explore.gradcam import GradCamLayer
from napari_lymphoma.viewer.explore.similar_panel import SimilarPanel
from napari_lymphoma.viewer.explore.tile_panel import TilePanel
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.gallery import GalleryPanel
from napari_lymphoma.viewer.widgets.parts import Panel, say, tabs, text


class ExplorePanel(Panel):
    def __init__(self, workspace: Workspace, canvas: Canvas, gradcam: GradCamLayer) -> None:
        super().__init__()
        self._slides = workspace.slides
        self.cloud, self.tile = CloudPanel(workspace, canvas), TilePanel(workspace, gradcam)
        self.review, self.caution = GalleryPanel(workspace, canvas.camera), text()
        self.similar = SimilarPanel(workspace)
        self.tabs = tabs(
            {
                "t-SNE": self.cloud,
                "Tile and Grad-CAM": self.tile,
                "Review": self.review,
                "Similar": self.similar,
            }
        )
        self.lay_out(self.caution, self.tabs)
        self.follow(self._show_caution, self._slides.result_changed)
        self._show_caution()

    def _show_caution(self) -> None:
        result = self._slides.shown_diagnosis
        say(self.caution, " ".join(result.cautions) if result else "")
