"""What napari calls for a dropped file or a sample."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari
from napari.utils.notifications import show_error, show_info

from napari_lymphoma.analysis.tiles.overlay import class_colours
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.formats import maps
from napari_lymphoma.formats.annotation_files import read_annotations
from napari_lymphoma.formats.table import is_tile_table, read_tiles
from napari_lymphoma.formats.tilemap_file import SUFFIX, load_tilemap
from napari_lymphoma.reports.result_folder import SUMMARY, TILEMAP
from napari_lymphoma.slides import samples
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.viewer import layers
from napari_lymphoma.viewer.layers import LayerData
from napari_lymphoma.viewer.state.session import session_for
from napari_lymphoma.viewer.state.tasks import wait_for

ANNOTATION_SUFFIXES = (".geojson", ".json", ".xml")


def _slide_in_view() -> Slide | None:
    """Also starts the window's session, which shows the scale bar and restores earlier work."""
    viewer = napari.current_viewer()
    return session_for(viewer).newest_slide if viewer else None


def _annotations(path: Path, slide: Slide | None, as_labels: bool = True) -> list[LayerData]:
    found = read_annotations(path, slide.bounds[:2] if slide else (0, 0))
    if not found:
        raise LymphomaError(f"{path.name} has no areas; points and lines cannot be labels.")
    mpp = layers.display_mpp(slide) if slide else (layers.NOMINAL_MPP,) * 2
    data, options, kind = layers.shapes_layer(found, path.name, None, mpp)
    adopt = as_labels and slide is not None and not any(a.predicted for a in found)
    return [(data, options | {"metadata": {layers.ANNOTATIONS: (found, adopt)}}, kind)]


def _result(path: Path) -> list[LayerData]:
    result = load_tilemap(path)
    marks = {"metadata": {layers.RESULT: result, layers.CAUTIONS: result.cautions}}
    mpp = result.about.scale.x, result.about.scale.y
    return [(data, options | marks, kind) for data, options, kind in layers.result_layers(result, None, mpp)]


def _map(stored: maps.StoredMap, mpp: tuple[float, float]) -> list[LayerData]:
    origin, step = (
        [value / size for value, size in zip(pair, mpp, strict=True)] for pair in (stored.origin, stored.step)
    )
    place, colours = layers.placed(origin, step, mpp), class_colours(stored.names)
    place["metadata"] = {layers.CAUTIONS: [stored.caution]}
    if stored.kind == "class":
        palette = [*list(colours.values())[:-3], "#ffffff", "transparent", "transparent"]
        features = {"call": ["glass", *stored.names]}
        return [layers.labels_layer(stored.values[0], "Calls", palette, place, features=features)]
    found = [
        layers.gradcam_layer(values, place, f"Grad-CAM ({name})")
        if stored.kind == "gradcam"
        else layers.probability_layer(values, name, colours[name], place)
        for name, values in zip(stored.names, stored.values, strict=True)
    ]
    return [(data, options | {"visible": n == 0}, kind) for n, (data, options, kind) in enumerate(found)]


def read_layers(path: Path) -> list[LayerData]:
    return wait_for(partial(_layers_of, path, _slide_in_view()))


def _layers_of(path: Path, slide: Slide | None) -> list[LayerData]:
    suffix = path.suffix.lower()
    mpp = layers.display_mpp(slide) if slide else (layers.NOMINAL_MPP,) * 2
    folder = path if path.is_dir() else path.parent
    if suffix == SUFFIX:
        return _result(path)
    if (folder / TILEMAP).exists() and (path.is_dir() or path.name in (SUMMARY, "tiles.csv")):
        if not (folder / SUMMARY).exists():
            raise LymphomaError(f"The result in {folder.name} was never finished.")
        return _result(folder / TILEMAP)
    if suffix in ANNOTATION_SUFFIXES:
        return _annotations(path, slide)
    if suffix == ".csv":
        names, values, origin, step = read_tiles(path)
        corner, side = ([n * size for n, size in zip(pair, mpp, strict=True)] for pair in (origin, step))
        return _map(maps.StoredMap("probability", names, values, corner, side), mpp)
    if path.is_file() and maps.is_map(path):
        return _map(maps.read_map(path), mpp)
    return [layers.slide_layer(open_slide(path))]


def _read(path: str | list[str]) -> list[LayerData]:
    try:
        return [
            layer for each in ([path] if isinstance(path, str) else path) for layer in read_layers(Path(each))
        ]
    except LymphomaError as error:
        show_error(str(error))  # napari's own message does not always include the cause.
        raise


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    first = Path(path if isinstance(path, str) else path[0])
    foreign_table = first.suffix.lower() == ".csv" and not is_tile_table(first)
    return None if foreign_table else _read


def synthetic_sample() -> list[LayerData]:
    path, annotations = samples.synthetic_slide()
    (layer,) = read_layers(path)
    # Not made labels unasked: they would be mixed into the user's own training.
    return [layer, *_annotations(annotations, layer[1]["metadata"][layers.SLIDE], as_labels=False)]


def nia_sample() -> list[LayerData]:
    fields = wait_for(samples.nia_fields)
    show_info(samples.NIA_NOTE)
    return [layer for path in fields for layer in read_layers(path)]
