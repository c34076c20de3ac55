"""A tissue map's result for each slide, with its areas beside it so that listing them reads little."""

from contextlib import suppress
from pathlib import Path

from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import write_text
from napari_lymphoma.base.schema import Record
from napari_lymphoma.formats.tissue_map_file import SUFFIX, load_tissue_map, save_tissue_map
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.stored import read_json

FORMAT_VERSION = 1
RESULT, AREAS = f"result{SUFFIX}", "areas.json"


class Areas(Record):
    """What a map made of a whole slide, and what it was given."""

    format_version: int = FORMAT_VERSION
    model: str
    revision: str | None
    mpp: float | None
    mask_digest: str
    smallest_um: float
    mm2: dict[str, float]

    def is_of(self, entry: Entry, model: TissueModel) -> bool:
        """Whether the map still holds. A change of the smallest region needs no new one."""
        given = model.card.identity, entry.revision, entry.mpp, entry.mask_digest
        return (self.model, self.revision, self.mpp, self.mask_digest) == given

    def is_current(self, entry: Entry, model: TissueModel) -> bool:
        return self.is_of(entry, model) and self.smallest_um == model.recipe.smallest_um


def read_areas(folder: Path) -> Areas | None:
    """None too if they are damaged, since they can be made again."""
    with suppress(LymphomaError):
        return read_json(folder / AREAS, FORMAT_VERSION, Areas.model_validate)
    return None


def keep_result(folder: Path, entry: Entry, found: TissueMap) -> None:
    """`entry` is as it was when the mapping began."""
    areas = Areas(
        model=found.about.card.identity,
        revision=entry.revision,
        mpp=entry.mpp,
        mask_digest=entry.mask_digest,
        smallest_um=found.about.smallest_um,
        mm2=found.areas(),
    )
    if areas != read_areas(folder):
        (folder / AREAS).unlink(missing_ok=True)  # They vouch for the result, so they leave first.
        save_tissue_map(found, folder / RESULT)
        write_text(folder / AREAS, areas.model_dump_json())


def kept_result(folder: Path, entry: Entry, model: TissueModel) -> TissueMap | None:
    """If it still holds."""
    if (areas := read_areas(folder)) and areas.is_of(entry, model):
        with suppress(LymphomaError):  # A damaged one is made again.
            found = load_tissue_map(folder / RESULT)
            if found.about.card.identity == model.card.identity:
                return found.with_model(model.card, model.recipe.smallest_um)
        (folder / AREAS).unlink(missing_ok=True)
    return None
