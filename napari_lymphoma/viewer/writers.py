"""What napari calls for File > Save Layers. The extension chooses the export."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.formats import geojson, maps
from napari_lymphoma.formats.table import write_tiles
from napari_lymphoma.reports.case_report import write_case_report
from napari_lymphoma.reports.figure import overview_figure, save_figure
from napari_lymphoma.viewer import layers
from napari_lymphoma.viewer.layers import LayerData
from napari_lymphoma.viewer.state.session import Session
from napari_lymphoma.viewer.state.tasks import wait_for


def _export(session: Session, roles: set[str], path: Path) -> Callable[[], object]:
    document, model, colours = session.active, session.models.model, session.colours()
    assert document is not None
    slide, result, suffix = document.slide, document.result, path.suffix.lower()
    label_roles = roles & {layers.PAINTED, layers.DRAWN}
    if suffix == ".geojson" and (result or document.record.annotations):
        regions = geojson.result_features(result, colours) if result and roles != label_roles else ()
        labels = document.record.annotations if label_roles or not result else ()
        return partial(
            geojson.write_geojson,
            path,
            chain(regions, geojson.annotation_features(labels, slide.bounds[:2], colours)),
        )
    if not (result and model):
        raise LymphomaError(f"Analyse {slide.name} before exporting.")
    if suffix == ".csv":
        return partial(write_tiles, result, path)
    if suffix == ".png":
        return lambda: save_figure(overview_figure(slide, result, colours), path)
    if suffix == ".html":
        return partial(write_case_report, slide, model, result, path, colours, session.models.device)
    if roles == {layers.GRADCAM} and session.explaining.heatmap:
        return partial(maps.write_heatmap, result, session.explaining.heatmap, path)
    probabilities = any(role.startswith("P(") for role in roles)
    return partial(maps.write_probability_map if probabilities else maps.write_class_map, result, path)


def write_layers(path: str, data: list[LayerData]) -> list[str]:
    marks = [options.get("metadata", {}) for _, options, _ in data]
    session: Session | None = next((mark[layers.SESSION] for mark in marks if layers.SESSION in mark), None)
    if session is None or session.active is None:
        raise LymphomaError("None of these layers belongs to a slide that Lymphoma has open.")
    if any(Path(path).resolve() == d.slide.path.resolve() for d in session.documents if d.slide.path):
        raise LymphomaError(f"{Path(path).name} is the slide itself; choose another name.")
    wait_for(_export(session, {mark.get(layers.ROLE, "") for mark in marks}, Path(path)))
    return [path]
