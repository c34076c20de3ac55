"""cohort.csv: a row for each slide of a run."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_lymphoma.analysis.tissue_map.result import UNPAINTED
from napari_lymphoma.batch.jobs import Outcome
from napari_lymphoma.formats.table import write_table
from napari_lymphoma.models.calibration import NON_CLASSES
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.tissue_map.model import TissueModel

TABLE = "cohort.csv"
DECIMALS = 6


def _header(model: Model | TissueModel) -> list[str]:
    """New columns go at the end, for programs that read by position."""
    start, classes = ["file", "folder", "status", "call"], model.classes
    if isinstance(model, TissueModel):
        figures = [f"{kind}_{name}" for kind in ("mm2", "share") for name in (*classes, UNPAINTED)]
        figures += [f"regions_{name}" for name in classes]
        return [*start, *figures, "mpp", "mpp_source", "error", "message", "path"]
    figures = [f"prob_{name}" for name in classes] + [
        f"mm2_{name}" for name in (*classes, *NON_CLASSES.values())
    ]
    return [*start, *figures, "mpp", "mpp_source", "error", "fat_mm2", "message", "path"]


def write_cohort_table(path: Path, outcomes: Sequence[Outcome], model: Model | TissueModel) -> None:
    """Write the outcomes in order. A failed slide has no figures, even if it has an earlier result."""
    header = _header(model)
    header += dict.fromkeys(column for outcome in outcomes for column, _ in outcome.job.facts)
    header += ["share_seen"] * any(outcome.job.quick for outcome in outcomes)
    paths = short_paths([outcome.job.slide for outcome in outcomes])
    rows = [_cells(outcome) | {"path": short} for outcome, short in zip(outcomes, paths, strict=True)]
    write_table(path, header, ([row.get(column, "") for column in header] for row in rows))


def short_paths(slides: Sequence[Path]) -> list[str]:
    """Each slide's path from the folder that holds them all. The home folder is never named."""
    parents = defaultdict(list)
    for slide in slides:
        parents[slide.anchor].append(slide.parent)
    # Windows' drives have no folder in common.
    roots = {anchor: Path(os.path.commonpath(folders)) for anchor, folders in parents.items()}
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 - `Path.home` fails for a user who has none.
    paths = []
    for slide in slides:
        root = roots[slide.anchor]
        if slide.is_relative_to(home) and not root.is_relative_to(home):
            short = "~" / slide.relative_to(home)
        elif len(roots) > 1:
            short = slide.anchor / slide.relative_to(root)
        else:
            short = slide.relative_to(root)
        paths.append(short.as_posix())
    return paths


def _cells(outcome: Outcome) -> dict[str, Any]:
    cells: dict[str, Any] = {
        "file": outcome.job.slide.name,
        "folder": outcome.job.folder.name,
        "status": "failed" if outcome.error else "done",
        "error": outcome.error,
        **dict(outcome.job.facts),
    }
    if summary := outcome.summary:
        cells |= {key: summary[key] for key in ("call", "mpp", "mpp_source", "message")}
        cells["fat_mm2"] = "" if summary.get("sample") else round(summary.get("fat_mm2", 0), DECIMALS)
        cells |= {f"share_{name}": round(share, DECIMALS) for name, share in summary["area_share"].items()}
        if outcome.job.quick:
            cells["share_seen"] = (
                round(summary["sample"]["share_seen"], DECIMALS) if summary.get("sample") else 1
            )
        cells |= {f"regions_{name}": each["count"] for name, each in summary.get("regions", {}).items()}
        for name, probability in (summary["probabilities"] or {}).items():
            cells[f"prob_{name}"] = round(probability, DECIMALS)
        # A sample's areas are those of its own tiles, which beside other slides' would mislead.
        for name, area in {} if summary.get("sample") else summary["area_mm2"].items():
            cells[f"mm2_{name}"] = round(area, DECIMALS)
    return cells
