"""A result's folder. It is replaced whole or not at all, and summary.json marks a finished one."""

import json
import logging
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from napari_lymphoma.analysis.tiles.nuclear_evidence import is_readable, nuclear_evidence
from napari_lymphoma.analysis.tiles.overlay import Colours
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import safe_name, write_text
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.formats import geojson
from napari_lymphoma.formats.table import is_tile_table
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.reports.result_files import (
    ANNOTATIONS,
    DIAGNOSIS_FILES,
    FILES,
    SUMMARY,
    TILES,
    Options,
    write_diagnosis,
    write_tissue_map,
)
from napari_lymphoma.reports.staging import FileSet
from napari_lymphoma.reports.summary import summarise
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.slide import Slide

log = logging.getLogger(__name__)


def write_result(
    slide: Slide,
    model: Model | TissueModel,
    result: TileMap | TissueMap,
    folder: str | Path,
    *,
    gradcam: bool = False,
    report: bool = False,
    tile_objects: bool = False,
    unjudged: bool = False,
    annotations: Sequence[Annotation] = (),
    colours: Colours | None = None,
    case: str | None = None,
    job: dict[str, Any] | None = None,
    keep_other_slides: bool = False,
    device: str = "auto",
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write a result's files into a folder.

    An earlier result there is replaced whole, or, if anything fails, not at all. Other files stay.
    If one of them has a name that the result needs, it is renamed: `report (kept).html`.

    Parameters
    ----------
    slide, model, result
        A slide, and what `analyse` made of it with that model. For guesses on unfamiliar tissue,
        pass `result.with_guesses()`.
    folder : str or Path
        Made if need be.
    gradcam, report, tile_objects : bool
        Also write `gradcam.ome.tif`, `report.html` and, for a diagnosis, `tiles.geojson`.
    unjudged : bool
        Make QuPath objects of unfamiliar, fatty and excluded areas too.
    annotations : sequence of Annotation
        Labels to write as `annotations.geojson`.
    colours : mapping, optional
        `#rrggbb` by class.
    case : str, optional
        The slide's case, for the report's title.
    job : dict, optional
        Stored in the summary, to recognise a rerun.
    keep_other_slides : bool
        Refuse to replace the result of a different slide.
    device, progress
        As for `analyse`.

    Returns
    -------
    dict
        The content of `summary.json`.

    Raises
    ------
    LymphomaError
        If a file cannot be written, or `keep_other_slides` forbids it.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> model = nl.load_model()
    >>> with nl.open_slide("node.svs") as slide:
    ...     result = nl.analyse(slide, model)
    ...     summary = nl.write_result(slide, model, result, "results/node", report=True)
    >>> summary["slide"]
    'node.svs'
    """
    folder = Path(folder)
    files = FileSet(folder, FILES)
    progress(Step("Writing the result"))
    with files.staging(progress) as staged:
        if keep_other_slides and _is_of_another_slide(read_summary(folder), slide, job or {}):
            raise LymphomaError(f"{folder} holds another slide's result; choose a different folder.")
        for litter in folder.glob(f".{'[0-9a-f]' * 32}.part"):  # Version 0.1.0 left these when it was killed.
            litter.unlink(missing_ok=True)
        options = Options(gradcam, report, tile_objects, unjudged, colours, device, progress, case)
        if isinstance(model, Model) and isinstance(result, TileMap):
            write_diagnosis(slide, model, result, staged, options)
        elif isinstance(model, TissueModel) and isinstance(result, TissueMap):
            write_tissue_map(slide, model, result, staged, options)
        else:
            raise LymphomaError(f"{model.card.name} is not the kind of model that made this result.")
        if annotations:
            labels = geojson.annotation_features(annotations, result.about.origin, colours)
            geojson.write_geojson(staged / ANNOTATIONS, labels)
        written = [name for name in FILES if name == SUMMARY or (staged / name).exists()]
        summary = summarise(result) | {"files": written} | ({"job": job} if job else {})
        if isinstance(model, Model) and isinstance(result, TileMap) and is_readable(model):
            summary["nuclear_evidence"] = nuclear_evidence(model, result)
        write_text(staged / SUMMARY, json.dumps(summary, indent=1, ensure_ascii=False))

        earlier = _files_of_earlier_result(folder)
        for name in written:
            if (folder / name).exists() and name not in earlier:
                set_aside(folder / name)
        files.swap(earlier)
    return summary


def read_summary(folder: Path, name: str = SUMMARY) -> dict[str, Any]:
    """The summary of a finished result, or nothing."""
    try:
        return dict(json.loads((folder / name).read_text("utf-8")))
    except (OSError, ValueError, TypeError):
        return {}


def folder_for(slide: Slide, into: Path, what: str) -> Path:
    """The one that has this slide's result, or else a new one: another slide may have the same name."""
    name = f"{safe_name(slide.name)} {what}"
    folders = (into / (name if n == 1 else f"{name} ({n})") for n in count(1))
    return next(f for f in folders if read_summary(f).get("slide_identity") in (None, slide.identity))


def recover_result(folder: Path) -> None:
    """If a writer was killed in this folder, restore the last finished result and remove the litter."""
    FileSet(folder, FILES).recover()


def _is_of_another_slide(summary: dict[str, Any], slide: Slide, job: dict[str, Any]) -> bool:
    """A file that was edited or scanned again has other content, but is still the same input."""
    is_same_input = "input" in job and summary.get("job", {}).get("input") == job["input"]
    return not is_same_input and summary.get("slide_identity", slide.identity) != slide.identity


def _files_of_earlier_result(folder: Path) -> list[str]:
    """Names alone do not tell: an annotations.geojson or a report.html may be the user's own."""
    summary = read_summary(folder)
    if "slide_identity" in summary and "files" in summary:
        names = [name for name in FILES if name in summary["files"]]
    elif "slide_identity" in summary or ((folder / TILES).is_file() and is_tile_table(folder / TILES)):
        # Version 0.1.0 listed no files. Its `predict`, which stored a job, wrote no annotations.
        names = [name for name in DIAGNOSIS_FILES if not (name == ANNOTATIONS and "job" in summary)]
    else:
        names = []
    return [name for name in names if (folder / name).is_file()]


def set_aside(path: Path) -> None:
    stem, suffixes = path.name.split(".", 1)
    for n in count(1):
        note = "kept" if n == 1 else f"kept {n}"
        kept = path.with_name(f"{stem} ({note}).{suffixes}")
        if not kept.exists():
            path.rename(kept)
            log.warning("%s was not part of a result, and is now named %s.", path, kept.name)
            return
