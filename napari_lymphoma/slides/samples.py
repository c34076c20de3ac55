"""The samples: a drawn slide that ships with the package, and a few real fields that do not."""

import csv
import os
from importlib import resources
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import cache_folder

TIMEOUT_SECONDS = 4
NIA_NOTE = (
    "These are new fields of cases that the bundled model has seen, "
    "so it does better here than on new patients."
)


def sample_file(name: str) -> Path:
    return Path(str(resources.files("napari_lymphoma_data") / "sample_data" / name))


def synthetic_slide() -> tuple[Path, Path]:
    """The slide and its annotations."""
    return sample_file("synthetic-node.tif"), sample_file("synthetic-node.geojson")


def synthetic_strokes() -> Path:
    """A few strokes on the synthetic slide, for a tissue map."""
    return sample_file("synthetic-strokes.geojson")


def nia_fields() -> list[Path]:
    """From the folder that NAPARI_LYMPHOMA_SAMPLES names, or else downloaded once."""
    import pooch

    with sample_file("nia-fields.csv").open(newline="", encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    folder, found = os.environ.get("NAPARI_LYMPHOMA_SAMPLES"), []
    for row in rows:
        name = Path(row["file"]).name
        if folder:
            matching = (p for p in Path(folder).rglob(name) if pooch.file_hash(str(p)) == row["sha256"])
            if (path := next(matching, None)) is None:
                raise LymphomaError(f"{folder} has no {name} with the expected checksum.")
        else:
            download = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
            try:
                path = Path(
                    pooch.retrieve(
                        row["url"], row["sha256"], name, cache_folder() / "samples", downloader=download
                    )
                )
            except (OSError, ValueError) as error:
                raise LymphomaError(
                    f"The NIA sample fields could not be downloaded ({type(error).__name__})."
                ) from error
        found.append(path)
    return found
