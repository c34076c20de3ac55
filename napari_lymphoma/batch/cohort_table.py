"""cohort.csv: a row for each slide of a run."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_lymphoma.batch.jobs import Outcome
from napari_lymphoma.formats.table import write_table
from napari_lymphoma.models.calibration import NON_CLASSES

TABLE = "cohort.csv"
DECIMALS = 6


def write_cohort_table(path: Path, outcomes: Sequence[Outcome], classes: Sequence[str]) -> None:
    """Write the outcomes in order. A failed slide has no figures, even if it has an earlier result."""
    areas = (*classes, *NON_CLASSES.values())
    # New columns go at the end, for programs that read by position.
    header = ["file", "folder", "status", "call"]
    header += [f"prob_{name}" for name in classes] + [f"mm2_{name}" for name in areas]
    header += ["mpp", "mpp_source", "error", "fat_mm2", "message", "path"]
    header += dict.fromkeys(column for outcome in outcomes for column, _ in outcome.job.facts)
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
        cells["fat_mm2"] = round(summary["fat_mm2"], DECIMALS)
        for name, probability in (summary["probabilities"] or {}).items():
            cells[f"prob_{name}"] = round(probability, DECIMALS)
        for name, area in summary["area_mm2"].items():
            cells[f"mm2_{name}"] = round(area, DECIMALS)
    return cells
