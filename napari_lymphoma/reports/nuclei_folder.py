"""A folder with a slide's nuclei: their table, their outlines and, written last, their figures."""

import json
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from napari_lymphoma.analysis.nuclei.blocks import INKED, UNREADABLE, UNRESOLVED
from napari_lymphoma.analysis.nuclei.result import Nuclei
from napari_lymphoma.base.files import safe_name, write_text
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.base.versions import versions
from napari_lymphoma.features.nuclei.stains import DAB
from napari_lymphoma.formats.nuclei_exports import write_detections, write_nucleus_table
from napari_lymphoma.models.card import RESEARCH_USE
from napari_lymphoma.reports.result_folder import read_summary, set_aside
from napari_lymphoma.reports.staging import FileSet
from napari_lymphoma.slides.slide import Slide

FORMAT_VERSION = 1
TABLE, OUTLINES, SUMMARY = FILES = ("nuclei.csv", "nuclei.geojson", "nuclei.json")


def figures(nuclei: Nuclei) -> dict[str, Any]:
    found = {
        "count": nuclei.count,
        "area_mm2": nuclei.area_mm2,
        "density_per_mm2": nuclei.density_per_mm2,
        "median_area_um2": nuclei.median_area_um2,
        "large_percent": nuclei.large_percent,
        "inked_mm2": float(nuclei.tally.mm2[INKED]),
        "unresolved_mm2": float(nuclei.tally.mm2[UNRESOLVED]),
        "unreadable_mm2": float(nuclei.tally.mm2[UNREADABLE]),
        "cautions": nuclei.cautions,
    }
    if nuclei.stain != DAB:
        return found
    field = nuclei.hottest
    return found | {
        "positive": nuclei.positive,
        "positive_percent": nuclei.positive_percent,
        "positive_interval": nuclei.positive_interval,
        "hottest_field": field
        and {
            "x": field.outline.centroid.x,
            "y": field.outline.centroid.y,
            "diameter_um": field.diameter_um,
            "count": field.nuclei,
            "positive": field.positive,
            "positive_percent": field.percent,
        },
    }


def _summary(nuclei: Nuclei, regions: Iterable[tuple[str, Nuclei]]) -> dict[str, Any]:
    search, scoring = nuclei.search, nuclei.scoring
    return {
        "format_version": FORMAT_VERSION,
        "slide": search.slide.name,
        "slide_identity": search.slide.identity,
        **figures(nuclei),
        "message": " ".join([nuclei.headline, *nuclei.method]),
        "whole_slide": nuclei.region is None,
        "regions": [{"name": name, **figures(each)} for name, each in regions],
        "stain": nuclei.stain,
        "stain_source": "given" if scoring.stain else "colours",
        "threshold": scoring.threshold if nuclei.stain == DAB else None,
        "large_um2": scoring.large_um2,
        "corrections": len(scoring.corrections),
        "detector": search.detector,
        "mpp": search.scale.x,
        "mpp_y": search.scale.y,
        "mpp_source": search.scale.source,
        "versions": versions(),
        "use": RESEARCH_USE,
    }


def nuclei_folder(slide: Slide, out: Path, taken: Container[Path] = (), input_key: str | None = None) -> Path:
    """The one that has this slide's results, or else a new one: another slide may have the same name."""

    def is_ours(folder: Path) -> bool:
        # A DICOM slide is itself a folder.
        if folder in taken or folder.is_file() or (slide.path and folder.resolve() == slide.path.resolve()):
            return False
        earlier = read_summary(folder, SUMMARY) or read_summary(folder)
        is_of_its_file = input_key is not None and earlier.get("job", {}).get("input") == input_key
        return not earlier or earlier.get("slide_identity") == slide.identity or is_of_its_file

    name = safe_name(slide.name)
    return next(filter(is_ours, (out / (name if n == 1 else f"{name} ({n})") for n in count(1))))


def write_nuclei(
    nuclei: Nuclei,
    folder: str | Path,
    *,
    outlines: bool = False,
    regions: Sequence[tuple[str, Nuclei]] = (),
    extra: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write ``nuclei.csv`` and ``nuclei.json``. They replace an earlier count's files, all or none.

    Parameters
    ----------
    nuclei : Nuclei
    folder : str or Path
        It is made if need be. Its other files are left alone.
    outlines : bool, optional
        Also write ``nuclei.geojson``, which QuPath imports as detections.
    regions : sequence of (str, Nuclei), optional
        Named parts, whose own figures go in ``nuclei.json``, and their names in ``nuclei.csv``.
    extra : mapping, optional
        More keys for ``nuclei.json``.
    progress : callable, optional
        Is given each step, and may raise to cancel.

    Returns
    -------
    dict
        What ``nuclei.json`` holds.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> with nl.open_slide("ki67.tif") as slide:
    ...     print(nl.write_nuclei(nl.find_nuclei(slide), "counted", outlines=True)["count"])
    64
    """
    summary, files = _summary(nuclei, regions) | dict(extra or {}), FileSet(Path(folder), FILES)
    summary["files"] = [name for name in FILES if outlines or name != OUTLINES]
    with files.staging(progress) as staged:
        write_nucleus_table(nuclei, staged / TABLE, progress, regions)
        if outlines:
            write_detections(nuclei, staged / OUTLINES, progress)
        write_text(staged / SUMMARY, json.dumps(summary, indent=1, ensure_ascii=False, allow_nan=False))
        earlier = read_summary(files.folder, SUMMARY).get("files", ())
        for name in summary["files"]:
            if (files.folder / name).exists() and name not in earlier:
                set_aside(files.folder / name)
        files.swap(earlier)
    return summary
