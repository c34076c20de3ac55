"""The parts of a report that show what a model made of one slide."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from napari_lymphoma.analysis.pictures import Overlay, diagnosis_overlay, result_overlay, tissue_overlay
from napari_lymphoma.analysis.tiles import review
from napari_lymphoma.analysis.tiles.findings import TEACH_IT, UNFAMILIAR_MEANS
from napari_lymphoma.analysis.tiles.heatmap import blended, stream_heatmaps
from napari_lymphoma.analysis.tiles.nuclear_evidence import nuclear_evidence
from napari_lymphoma.analysis.tiles.overlay import ATTENTION_MEANS, Colours, attention_image, map_legend
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.result import TissueMap, share_text
from napari_lymphoma.models.model import Model
from napari_lymphoma.reports.document import Draft, Drawing, Table, Text
from napari_lymphoma.reports.field_figure import GAP, PAGE_WIDTH, POINTS, Panel, field_figure
from napari_lymphoma.reports.tissue_figure import FILL
from napari_lymphoma.slides.field import FieldOfView
from napari_lymphoma.slides.grid import merged
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box

DPI, TALLEST = 200, 4.2
"""Of a report's pictures; and the height of a panel, in inches."""
TILE_SIDE, TILES_ACROSS = 224, 3
NO_DIAGNOSIS = "A tissue map says where each kind of tissue is. It gives no diagnosis."


def answer_of(result: TileMap) -> str:
    """A report's reader has no dock to go to."""
    return result.answer.replace(TEACH_IT, "")


def picture(panels: Sequence[Panel], description: str, columns: int = 0) -> Drawing:
    figure = field_figure(panels, tallest=TALLEST, dpi=DPI, columns=columns or len(panels))
    return Drawing(figure, description)


def whole_slide(slide: Slide, scale: Scale | None = None, **drawn: object) -> Panel:
    return Panel(slide, FieldOfView.around(slide.bounds, 1000, slide.scale), scale=scale, **drawn)  # type: ignore[arg-type]


def _beside_plain(slide: Slide, scale: Scale, overlay: Overlay, title: str, **drawn: object) -> Drawing:
    plain = whole_slide(slide, scale, title="As scanned")
    return picture([plain, whole_slide(slide, scale, title=title, overlays=[overlay], **drawn)], title)


def _typical_tiles(slide: Slide, model: Model, result: TileMap, device: str) -> list[Draft]:
    """Each class's most typical tile, beside its Grad-CAM if the model has one."""
    rows = np.concatenate([review.typical(result, label, 1) for label in range(len(result.classes))])
    if not len(rows):
        return []
    heatmaps: dict[int, np.ndarray] = {}
    if model.explainer:
        for batch, maps in stream_heatmaps(slide, model, result, rows, device):
            heatmaps.update(zip(batch.tolist(), maps, strict=True))
    lines = -(-len(rows) // TILES_ACROSS)
    figure = Figure((PAGE_WIDTH, 1.4 * lines), dpi=DPI, layout="constrained")
    figure.get_layout_engine().set(w_pad=GAP)  # type: ignore[union-attr, call-arg]
    for n, row in enumerate(rows.tolist(), 1):
        box = result.boxes[row]
        width, height = np.maximum(TILE_SIDE * box[2:] // box[2:].max(), 1).tolist()
        tile = slide.read(Box(*box.tolist()), (width, height)).pixels
        if row in heatmaps:
            tile = np.hstack([tile, blended(tile, heatmaps[row][result.leading[row]])])
        axes = figure.add_subplot(lines, TILES_ACROSS, n)
        axes.imshow(tile)
        axes.set_axis_off()
        axes.set_title(str(n), fontsize=POINTS, loc="left", pad=2)
    title = "Most typical tiles" + ", without and with Grad-CAM" * bool(heatmaps)
    described = (
        ". ".join(filter(None, [result.describe_tile(row), nuclear_evidence(model, result, [row])]))
        for row in rows.tolist()
    )
    captions = (Text(f"{n}. {words}", "small") for n, words in enumerate(described, 1))
    return [Text(title, "subheading"), Drawing(figure, title), *captions]


def diagnosis_parts(
    slide: Slide, model: Model | None, result: TileMap, colours: Colours | None, device: str
) -> list[Draft]:
    """Without the model there are no typical tiles."""
    details = [UNFAMILIAR_MEANS] * (result.call == "unfamiliar") + result.details + result.cautions
    parts: list[Draft] = [Text(answer_of(result), "answer"), Text(" ".join(dict.fromkeys(details)))]
    if model and (in_words := nuclear_evidence(model, result)):
        parts.append(Text(in_words))
    scale = result.about.scale
    frames = (
        [] if result.about.complete or result.unseen is not None else [("Analysed", merged(result.boxes))]
    )
    if result.about.has_places and not (result.is_judged | result.is_guessed).any():
        parts.append(
            picture(
                [whole_slide(slide, scale, title="As scanned: the model colours none of it", frames=frames)],
                "The slide",
            )
        )
    elif result.about.has_places:
        frames += [("", region.box.polygon) for region in result.findings.regions[:1]]
        parts.append(
            _beside_plain(slide, scale, diagnosis_overlay(result, colours), "The model's map", frames=frames)
        )
    areas = [[entry.caption, f"{entry.mm2:.3g} mm²"] for entry in map_legend(result, colours)]
    parts += [Table(areas, ["Tiles", "Area"]), Text(f"{len(result)} tiles at {scale}.", "small")]
    if result.attention is not None and result.about.has_places:
        overlay = result_overlay(result, attention_image(result), ())
        looked = picture([whole_slide(slide, scale, overlays=[overlay])], "Where the model looked")
        parts += [Text("Attention", "subheading"), Text(ATTENTION_MEANS), looked]
    return parts + (
        _typical_tiles(slide, model, result, device) if model and not slide.description.problem else []
    )


def tissue_map_parts(slide: Slide, found: TissueMap, colours: Colours | None) -> list[Draft]:
    rows = [
        [each.name, f"{each.mm2:.3g}", share_text(each.share), str(each.regions)]
        + ([f"{each.median_diameter_um:.0f}", f"{each.largest_mm2:.3g}"] if each.regions else ["", ""])
        for each in found.tally()
    ]
    return [
        Text(NO_DIAGNOSIS + " It is of part of the slide only." * (not found.about.complete), "answer"),
        Text(" ".join(found.details)),
        _beside_plain(slide, found.about.scale, tissue_overlay(found, colours, FILL), "The tissue map"),
        Table(rows, ["Class", "mm²", "Share", "Regions", "Median diameter, µm", "Largest, mm²"]),
        Text(f"At {found.about.scale}.", "small"),
    ]


def card_parts(facts: dict[str, str]) -> list[Draft]:
    return [Text("Model card", "heading"), Table([fact for fact in facts.items() if fact[0] != "Use"])]
