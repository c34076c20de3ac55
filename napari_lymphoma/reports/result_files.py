"""The files of a result, for a diagnosis and for a tissue map."""

from dataclasses import dataclass
from pathlib import Path

from napari_lymphoma.analysis.tiles.overlay import Colours
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.base.progress import Progress
from napari_lymphoma.formats import geojson, maps, tilemap_file, tissue_exports, tissue_map_file
from napari_lymphoma.formats.table import write_tiles
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.slides.slide import Slide

SUMMARY, GRADCAM, REPORT = "summary.json", "gradcam.ome.tif", "report.html"
TILEMAP, TISSUE_MAP = f"result{tilemap_file.SUFFIX}", f"result{tissue_map_file.SUFFIX}"
TILES, ANNOTATIONS, TILE_OBJECTS = "tiles.csv", "annotations.geojson", "tiles.geojson"
REGIONS, REGION_TABLE, OVERVIEW = "regions.geojson", "regions.csv", "overview.png"
PROBABILITIES, CLASSES = "probabilities.ome.tif", "classes.ome.tif"
ATTENTION = "attention.ome.tif"
WITHOUT_PLACES = (TILES, TILEMAP)
ALWAYS = (TILES, REGIONS, OVERVIEW, PROBABILITIES, CLASSES, TILEMAP)
ALWAYS_OF_TISSUE = (TISSUE_MAP, REGION_TABLE, REGIONS, OVERVIEW, CLASSES)
DIAGNOSIS_FILES = (*ALWAYS, ATTENTION, ANNOTATIONS, TILE_OBJECTS, GRADCAM, REPORT, SUMMARY)
# The tissue map or the tile table arrives first: it tells `find_slides` that the images are not slides.
FILES = (TISSUE_MAP, REGION_TABLE, *DIAGNOSIS_FILES)


@dataclass(frozen=True)
class Options:
    """As for `write_result`."""

    gradcam: bool
    report: bool
    tile_objects: bool
    unjudged: bool
    colours: Colours | None
    device: str
    progress: Progress
    case: str | None


def write_diagnosis(slide: Slide, model: Model, result: TileMap, folder: Path, options: Options) -> None:
    # Here, because matplotlib is slow to import and readers of results do not need it.
    from napari_lymphoma.reports.figure import overview_figure, save_figure

    colours, unjudged = options.colours, options.unjudged
    write_tiles(result, folder / TILES)
    tilemap_file.save_tilemap(result, folder / TILEMAP)
    if options.report:
        from napari_lymphoma.reports.slide_report import write_slide_report

        write_slide_report(slide, model, result, folder / REPORT, colours, options.device, options.case)
    if not result.about.has_places:  # A map would put its tiles where they are not.
        return
    geojson.write_geojson(folder / REGIONS, geojson.result_features(result, colours, unjudged=unjudged))
    save_figure(overview_figure(slide, result, colours), folder / OVERVIEW)
    maps.write_probability_map(result, folder / PROBABILITIES)
    maps.write_class_map(result, folder / CLASSES)
    if result.attention is not None:
        maps.write_attention_map(result, folder / ATTENTION)
    if options.tile_objects:
        tiles = geojson.result_features(result, colours, tiles=True, unjudged=unjudged)
        geojson.write_geojson(folder / TILE_OBJECTS, tiles)
    if options.gradcam:
        maps.write_gradcam(slide, model, result, folder / GRADCAM, options.device, options.progress)


def write_tissue_map(
    slide: Slide, model: TissueModel, found: TissueMap, folder: Path, options: Options
) -> None:
    from napari_lymphoma.reports.figure import save_figure
    from napari_lymphoma.reports.slide_report import write_slide_report
    from napari_lymphoma.reports.tissue_figure import tissue_figure

    colours = options.colours
    tissue_map_file.save_tissue_map(found, folder / TISSUE_MAP)
    tissue_exports.write_regions(found, folder / REGION_TABLE)
    geojson.write_geojson(folder / REGIONS, tissue_exports.region_features(found, colours, options.unjudged))
    save_figure(tissue_figure(slide, found, colours), folder / OVERVIEW)
    tissue_exports.write_tissue_classes(found, folder / CLASSES)
    if options.gradcam:
        tissue_exports.write_tissue_gradcam(
            slide, model, found, folder / GRADCAM, options.device, options.progress
        )
    if options.report:
        write_slide_report(slide, model, found, folder / REPORT, colours, case=options.case)
