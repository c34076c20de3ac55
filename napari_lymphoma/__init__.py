"""Lymphoma subtype maps for whole slides. See docs/command-line-and-api.md.

Names are imported on first use, so that opening a slide does not wait for the rest.
"""

from importlib import import_module
from typing import Any

from napari_lymphoma.base import privacy

# Here, because every way in passes through this file first: commands, plugins and worker processes.
privacy.stop_onnx_telemetry()

_HOMES = {
    "LymphomaError": "base.errors",
    "Slide": "slides.slide",
    "open_slide": "slides.opening",
    "Annotation": "slides.annotations",
    "Model": "models.model",
    "Recipe": "models.recipe",
    "load_model": "models.model_file",
    "save_model": "models.model_file",
    "Sample": "training.samples",
    "load_recipe": "training.recipes",
    "make_recipe": "training.recipes",
    "train": "training.train",
    "evaluate_model": "evaluation.cross_validation",
    "evaluate_recipe": "evaluation.cross_validation",
    "TileMap": "analysis.tiles.tilemap",
    "analyse": "analysis.tiles.pipeline",
    "tile_heatmaps": "analysis.tiles.heatmap",
    "read_annotations": "formats.annotation_files",
    "read_data": "formats.manifest",
    "write_result": "reports.result_folder",
    "write_evaluation": "reports.evaluation_report",
    "predict": "batch.cohort",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
