"""A project's results: for each slide and model, one of the whole slide and one of a part."""

from pathlib import Path

from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.formats.tilemap_file import SUFFIX
from napari_lymphoma.models.calibration import EXCLUDED, UNFAMILIAR
from napari_lymphoma.project.index import Answer
from napari_lymphoma.slides.slide import Slide


def result_path(slide_folder: Path, model: str, whole: bool) -> Path:
    return slide_folder / "results" / f"{model}{'' if whole else '.part'}{SUFFIX}"


def still_holds(result: TileMap, slide: Slide) -> bool:
    """Whether it is of this slide as it is now, at this pixel size."""
    about = result.about
    same_scale = about.scale == slide.scale if slide.scale else about.scale.source == "assumed"
    return about.identity == slide.identity and about.revision == slide.revision and same_scale


def _in_short(result: TileMap) -> str:
    verdict = result.findings.verdict
    if verdict.call == UNFAMILIAR:
        return "Unfamiliar"
    if verdict.call == EXCLUDED or verdict.probabilities is None:
        return "No subtype"
    if verdict.is_mixed:
        return "Mixed"
    leading = result.classes[int(verdict.probabilities.argmax())]
    return leading if verdict.call >= 0 else f"Uncertain, leans to {leading}"


def answer_of(result: TileMap, mask_digest: str) -> Answer:
    about = result.about
    return Answer(
        model_name=about.card.name,
        text=_in_short(result),
        revision=about.revision,
        mpp=about.scale.x if about.scale.source == "user" else None,
        mask_digest=mask_digest,
        caution=about.card.caution,
    )
