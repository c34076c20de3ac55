"""What napari calls for a dropped file or a sample."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.utils.notifications import show_error, show_info

from napari_lymphoma.analysis.tiles.overlay import attention_heat, class_colours
from napari_lymphoma.analysis.tissue_map.picture import fitted, overlay_picture, tissue_colours
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.formats import maps, tissue_map_file
from napari_lymphoma.formats.annotation_files import read_annotations
from napari_lymphoma.formats.archive.case_table import spreadsheets_in
from napari_lymphoma.formats.data_set import table_of_cases
from napari_lymphoma.formats.table import is_tile_table, read_tiles
from napari_lymphoma.formats.tilemap_file import SUFFIX, load_tilemap
from napari_lymphoma.formats.tissue_exports import TISSUE_KIND
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.opening import is_project, open_project
from napari_lymphoma.reports.result_files import SUMMARY, TILEMAP, TISSUE_MAP
from napari_lymphoma.reports.result_folder import recover_result
from napari_lymphoma.slides import samples
from napari_lymphoma.slides.feature_file import is_feature_file
from napari_lymphoma.slides.opening import SUFFIXES as SLIDE_SUFFIXES
from napari_lymphoma.slides.opening import dicom_series, open_slide
from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.layers import LayerData
from napari_lymphoma.viewer.canvas.qt_window import main_window
from napari_lymphoma.viewer.plugin.assembly import Plugin, plugin_for
from napari_lymphoma.viewer.state.jobs import wait_for
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.archive.review import review_archive

NOMINAL_SCALE = layers.NOMINAL_MPP, layers.NOMINAL_MPP
ANNOTATION_SUFFIXES = (".geojson", ".json", ".xml")
PICTURE_SIDE = 4096
NO_LAYERS: list[Any] = [(None,)]
"""How a reader tells napari that it has succeeded without adding a layer."""


def _plugin() -> Plugin | None:
    """Starts the window's plugin, which shows the scale bar and restores earlier work."""
    viewer = napari.current_viewer()
    return plugin_for(viewer) if viewer else None


def _annotations(path: Path, mpp: tuple[float, float]) -> list[LayerData]:
    found = read_annotations(path)
    if not found:
        raise LymphomaError(f"{path.name} has no areas; points and lines cannot be labels.")
    data, options, kind = layers.shapes_layer(found, path.name, mpp)
    dropped = layers.Dropped(tuple(a for a in found if not a.predicted), path.suffix.lower() != ".xml")
    return [(data, options | {"metadata": {layers.ANNOTATIONS: dropped}}, kind)]


def _result(path: Path) -> list[LayerData]:
    result = load_tilemap(path)
    data, options, kind = layers.map_layer(result, None, (result.about.scale.x, result.about.scale.y))
    marks = {layers.RESULT: result, layers.CAUTIONS: result.cautions}
    return [(data, options | {"name": f"Map of {result.about.slide}", "metadata": marks}, kind)]


def _tissue_map(path: Path) -> list[LayerData]:
    """Only as a picture: it is the strokes, or a saved map, that can be worked on."""
    found = tissue_map_file.load_tissue_map(path)
    grid, scale = found.grid, found.about.scale
    box = Box(grid.x, grid.y, grid.end[0] - grid.x, grid.end[1] - grid.y)
    size = fitted(box, min(PICTURE_SIDE, max(box[2:])))
    place = layers.placed(box[:2], (box.width / size[0], box.height / size[1]), (scale.x, scale.y))
    place["metadata"] = {layers.CAUTIONS: []}  # It marks the layer as ours, and so as no slide.
    return [layers.rgba_layer(overlay_picture(found, box, size), f"Tissue map of {found.about.slide}", place)]


def _map(stored: maps.StoredMap, mpp: tuple[float, float]) -> list[LayerData]:
    origin, step = (
        [value / size for value, size in zip(pair, mpp, strict=True)] for pair in (stored.origin, stored.step)
    )
    place, colours = layers.placed(origin, step, mpp), class_colours(stored.names)
    place["metadata"] = {layers.CAUTIONS: [stored.caution]}
    if stored.kind in ("class", TISSUE_KIND):
        palette = [*list(colours.values())[:-3], "#ffffff", "transparent", "transparent"]
        if stored.kind == TISSUE_KIND:
            palette = [*tissue_colours(stored.names[:-1]).values(), "transparent"]
        features = {"answer": ["glass", *stored.names]}
        return [layers.labels_layer(stored.values[0], "Classes", palette, place, features=features)]
    if stored.kind == "attention":
        return [layers.gradcam_layer(attention_heat(np.nan_to_num(stored.values[0])), place, "Attention")]
    found = [
        layers.gradcam_layer(values, place, f"Grad-CAM ({name})")
        if stored.kind == "gradcam"
        else layers.probability_layer(values, name, colours[name], place)
        for name, values in zip(stored.names, stored.values, strict=True)
    ]
    return [(data, options | {"visible": n == 0}, kind) for n, (data, options, kind) in enumerate(found)]


def _open_project(path: Path, plugin: Plugin | None) -> list[LayerData]:
    if plugin is None:
        raise LymphomaError("A project can be opened only in a window.")
    window, workspace = main_window(plugin.canvas.viewer), plugin.workspace
    if dialogs.confirm_stopping(window, workspace.jobs.unfinished(), "Leave the project"):
        workspace.switch_project(partial(open_project, path))
    return []


def _result_in(folder: Path) -> Path | None:
    return next((folder / name for name in (TILEMAP, TISSUE_MAP) if (folder / name).exists()), None)


def _is_folder_of_slides(path: Path) -> bool:
    """And not a result, or the folder that one DICOM slide is."""
    return path.is_dir() and not _result_in(path) and len(dicom_series(path)) != 1


def _archives_table(folder: Path) -> Path | None:
    tables = [path for path in spreadsheets_in(folder) if table_of_cases(path)]
    return tables[0] if len(tables) == 1 else None


def _show_added(plugin: Plugin, entries: list[Entry]) -> None:
    slides = plugin.workspace.slides
    for entry in entries:
        if state := slides.find(entry.identity):  # It was opened without its features.
            slides.close(state)
        slides.asked_for.emit(entry.identity)


def read_layers(path: Path) -> list[LayerData]:
    plugin = _plugin()
    if is_project(path):
        return _open_project(path, plugin)
    if plugin and wait_for(partial(_is_folder_of_slides, path)):
        window = main_window(plugin.canvas.viewer)
        if window and (table := wait_for(partial(_archives_table, path))):
            review_archive(window, plugin.workspace, table, path)
        else:
            plugin.cases.managing.add([path])
        return []
    if plugin and is_feature_file(path):  # Its slide may be in the project already.
        plugin.workspace.catalogue.change(lambda project: project.add([path]), partial(_show_added, plugin))
        return []
    slide = plugin.canvas.slides.newest if plugin else None
    return wait_for(partial(_layers_of, path, layers.display_mpp(slide) if slide else NOMINAL_SCALE))


def _layers_of(path: Path, mpp: tuple[float, float]) -> list[LayerData]:
    suffix = path.suffix.lower()
    folder = path if path.is_dir() else path.parent
    if suffix == SUFFIX:
        return _result(path)
    if suffix == tissue_map_file.SUFFIX:
        return _tissue_map(path)
    if _result_in(folder) and (path.is_dir() or path.name in (SUMMARY, "tiles.csv")):
        recover_result(folder)
        if not ((folder / SUMMARY).exists() and (stored := _result_in(folder))):
            raise LymphomaError(f"The result in {folder.name} was never finished.")
        return _layers_of(stored, mpp)
    if suffix in ANNOTATION_SUFFIXES:
        return _annotations(path, mpp)
    if suffix == ".csv":
        names, values, origin, step = read_tiles(path)
        corner, side = ([n * size for n, size in zip(pair, mpp, strict=True)] for pair in (origin, step))
        return _map(maps.StoredMap("probability", names, values, corner, side), mpp)
    if path.is_file() and maps.is_map(path):
        return _map(maps.read_map(path), mpp)
    return [layers.slide_layer(open_slide(path))]


def _read(path: str | list[str]) -> list[LayerData]:
    paths = [path] if isinstance(path, str) else path
    try:
        return [layer for each in paths for layer in read_layers(Path(each))] or NO_LAYERS
    except LymphomaError as error:
        show_error(str(error))  # napari's own message does not always include the cause.
        raise


def is_ours(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".csv":
        return is_tile_table(path)
    return (
        path.is_dir()
        or is_feature_file(path)
        or suffix in (*SLIDE_SUFFIXES, *ANNOTATION_SUFFIXES, SUFFIX, tissue_map_file.SUFFIX)
    )


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    first = Path(path if isinstance(path, str) else path[0])
    is_foreign_table = first.suffix.lower() == ".csv" and not is_ours(first)
    return None if is_foreign_table else _read


def synthetic_sample() -> list[LayerData]:
    path, annotations = samples.synthetic_slide()
    return [*read_layers(path), *read_layers(annotations)]


def nia_sample() -> list[LayerData]:
    fields = wait_for(samples.nia_fields)
    show_info(samples.NIA_NOTE)
    return [layer for path in fields for layer in read_layers(path)]
