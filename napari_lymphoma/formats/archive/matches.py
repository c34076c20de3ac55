"""What matching works with: a case of the spreadsheet, a slide's match, and the user's corrections."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from pydantic import PositiveFloat

from napari_lymphoma.base.schema import Record
from napari_lymphoma.base.text import some
from napari_lymphoma.formats.archive.case_table import Line
from napari_lymphoma.formats.archive.names import folded
from napari_lymphoma.slides.pairing import SlideFiles
from napari_lymphoma.training.samples import Sample


class Corrections(Record):
    """What the user has settled. An empty value leaves a column, a slide or a diagnosis out."""

    columns: dict[str, str] = {}
    """The heading for a role."""
    cases: dict[str, str] = {}
    stains: dict[str, str] = {}
    """Both by a slide's path from the archive's folder."""
    diagnoses: dict[str, str] = {}
    """By case."""
    spellings: dict[str, str] = {}
    """The diagnosis that a spelling stands for."""
    mpp: PositiveFloat | None = None
    """For the slides whose files give no pixel size."""

    def changed(self, kind: str, values: Mapping[str, str]) -> Self:
        return self.model_copy(update={kind: getattr(self, kind) | dict(values)})


@dataclass(eq=False)
class ListedCase:
    name: str
    lines: list[Line] = field(default_factory=list)
    diagnosis: str = ""
    doubt: str = ""

    @property
    def rows(self) -> str:
        return some([line.place for line in self.lines])

    def agreed(self, fact: str) -> str:
        """What its rows say, if they say one thing."""
        values = {folded(value): value for line in self.lines if (value := getattr(line, fact))}
        return values.popitem()[1] if len(values) == 1 else ""


@dataclass(frozen=True)
class Match:
    path: str
    """From the archive's folder."""
    files: SlideFiles
    case: ListedCase | None = None
    line: Line | None = None
    """The row that names this very slide, if one does."""
    stain: str = ""
    doubt: str = ""
    suggestion: str = ""
    """The case that it probably is, if it is in doubt."""
    stain_in_path: str = ""

    def sample(self) -> Sample:
        """For one that has a case."""
        case = self.case
        assert case
        lines = [self.line] if self.line else case.lines
        sizes = {line.mpp for line in lines if line.mpp}
        return Sample(
            self.files.slide,
            case.diagnosis or None,
            case.name,
            sizes.pop() if len(sizes) == 1 else None,
            site=(self.line and self.line.site) or case.agreed("site") or None,
            stain=self.stain or None,
            patient=next((line.patient for line in case.lines if line.patient), None),
            features=self.files.features,
        )
