"""What napari calls for File > Save Layers. The extension chooses the export."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.formats import geojson, maps, nuclei_exports, tissue_exports
from napari_lymphoma.formats.table import write_tiles
from napari_lymphoma.reports.figure import overview_figure, save_figure
from napari_lymphoma.reports.slide_report import write_slide_report
from napari_lymphoma.reports.tissue_figure import tissue_figure
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.plugin.assembly import Plugin, plugin_of_window
from napari_lymphoma.viewer.state.jobs import wait_for
from napari_lymphoma.viewer.state.slides import SlideState


def _export_tissue_map(
    plugin: Plugin, state: SlideState, roles: set[str], path: Path
) -> Callable[[], object]:
    slide, suffix, colours = state.slide, path.suffix.lower(), plugin.workspace.colours()
    if plugin.retrain.tissue.mapping.is_behind:
        raise LymphomaError("The map is still following your last stroke; save it in a moment.")
    if suffix == ".geojson" and (state.mapped or state.strokes):
        found = state.mapped.found if state.mapped and roles != {layers.LABELS} else None
        strokes = state.strokes if layers.LABELS in roles or not found else ()
        regions = tissue_exports.region_features(found, colours) if found else ()
        features = chain(regions, geojson.annotation_features(strokes, slide.bounds[:2], colours))
        return partial(geojson.write_geojson, path, features)
    if state.mapped is None:
        raise LymphomaError(f"There is no tissue map of {slide.name} yet.")
    found, model = state.mapped
    if suffix == ".csv":
        return partial(tissue_exports.write_regions, found, path)
    if suffix == ".png":
        return lambda: save_figure(tissue_figure(slide, found, colours), path)
    if suffix == ".html":
        return partial(write_slide_report, slide, model, found, path, colours, case=state.entry.case)
    if roles == {layers.GRADCAM} and plugin.gradcam.heatmap:
        return partial(tissue_exports.write_tissue_heat, found, plugin.gradcam.heatmap, path)
    return partial(tissue_exports.write_tissue_classes, found, path)


def _export_nuclei(plugin: Plugin, state: SlideState, roles: set[str], path: Path) -> Callable[[], object]:
    tracked = plugin.nuclei.counting.active
    if not (tracked and tracked.drawn) or tracked.counting.running:
        raise LymphomaError(f"The nuclei of {state.slide.name} have not been counted yet.")
    writers = {".geojson": nuclei_exports.write_detections, ".csv": nuclei_exports.write_nucleus_table}
    if path.suffix.lower() not in writers:
        raise LymphomaError("Nuclei are saved as .geojson or .csv. For a picture, see Report in Microscope.")
    return partial(writers[path.suffix.lower()], tracked.drawn, path)


def _export(plugin: Plugin, state: SlideState, roles: set[str], path: Path) -> Callable[[], object]:
    models, slide, result, suffix = plugin.workspace.models, state.slide, state.result, path.suffix.lower()
    colours = models.colours()
    if suffix == ".geojson" and (result or state.labels):
        regions = geojson.result_features(result, colours) if result and roles != {layers.LABELS} else ()
        labels = state.labels if layers.LABELS in roles or not result else ()
        features = chain(regions, geojson.annotation_features(labels, slide.bounds[:2], colours))
        return partial(geojson.write_geojson, path, features)
    if result is None:
        raise LymphomaError(f"Analyse {slide.name} before exporting.")
    if suffix == ".csv":
        return partial(write_tiles, result, path)
    if suffix == ".png":
        return lambda: save_figure(overview_figure(slide, result, colours), path)
    if suffix == ".html":
        if models.model is None:
            raise LymphomaError("The project does not have the model that made this map; analyse again.")
        return partial(
            write_slide_report, slide, models.model, result, path, colours, models.device, state.entry.case
        )
    if roles == {layers.GRADCAM} and plugin.gradcam.heatmap:
        return partial(maps.write_heatmap, result, plugin.gradcam.heatmap, path)
    if plugin.analyse.map.shown_class == layers.ATTENTION:
        return partial(maps.write_attention_map, result, path)
    write = maps.write_probability_map if plugin.analyse.map.shown_class else maps.write_class_map
    return partial(write, result, path)


def write_layers(path: str, data: list[layers.LayerData]) -> list[str]:
    marks = [options.get("metadata", {}) for _, options, _ in data]
    plugin = plugin_of_window(next((mark[layers.WINDOW] for mark in marks if layers.WINDOW in mark), None))
    if plugin is None or (state := plugin.workspace.slides.active) is None:
        raise LymphomaError("None of these layers belongs to a slide that Lymphoma has open.")
    open_files = [each.slide.path.resolve() for each in plugin.workspace.slides.all if each.slide.path]
    if Path(path).resolve() in open_files:
        raise LymphomaError(f"{Path(path).name} is the slide itself; choose another name.")
    roles = {mark.get(layers.ROLE, "") for mark in marks}
    export = (
        _export_nuclei if roles == {layers.NUCLEI} else _export_tissue_map if state.is_mapping else _export
    )
    wait_for(export(plugin, state, roles, Path(path)))
    return [path]
