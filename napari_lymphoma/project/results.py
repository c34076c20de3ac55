"""A project's results: for each slide and model, one of the whole slide and one of a part."""

from pathlib import Path

from napari_lymphoma.analysis.tiles.findings import in_short
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.formats.tilemap_file import SUFFIX
from napari_lymphoma.project.index import Answer
from napari_lymphoma.slides.slide import Slide


def result_path(slide_folder: Path, model: str, whole: bool) -> Path:
    return slide_folder / "results" / f"{model}{'' if whole else '.part'}{SUFFIX}"


def still_holds(result: TileMap, slide: Slide) -> bool:
    """Whether it is of this slide as it is now, at this pixel size."""
    about = result.about
    same_scale = about.scale == slide.scale if slide.scale else about.scale.source == "assumed"
    return about.identity == slide.identity and about.revision == slide.revision and same_scale


def answer_of(result: TileMap, mask_digest: str) -> Answer:
    about = result.about
    return Answer(
        model_name=about.card.name,
        text=in_short(result.findings.verdict, result.classes),
        revision=about.revision,
        mpp=about.scale.x if about.scale.source == "user" else None,
        mask_digest=mask_digest,
        caution=about.card.caution,
        pool=result.findings.verdict.pool,
    )
