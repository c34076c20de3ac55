"""`project.json`: an entry for each slide, so that one read lists a whole project."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, ValidationError, model_validator

from napari_lymphoma.base.errors import LymphomaError, first_problem
from napari_lymphoma.base.files import check_version, read_text, write_text
from napari_lymphoma.base.schema import Record
from napari_lymphoma.formats.archive.matches import Corrections
from napari_lymphoma.models.pooling import Pool
from napari_lymphoma.project.stored import DAMAGE, locked

FORMAT_VERSION = 1
INDEX = "project.json"
MAX_BYTES = 128 << 20
# An identity becomes a file name, so a project from elsewhere must not be able to make it a path.
IDENTITY = r"[A-Za-z0-9_-]{1,64}"
Identity = Annotated[str, Field(pattern=f"^{IDENTITY}$")]


class Answer(Record):
    """What a model made of a whole slide, and what it was given."""

    model_name: str
    text: str
    revision: str
    mpp: float | None = None
    mask_digest: str = ""
    caution: str = ""
    """Its model's, which the project may no longer hold."""
    pool: Pool | None = None
    """What the slide brings to its case's answer."""


class NucleusLine(Record):
    """A slide's latest count of nuclei, for the list of cases."""

    text: str
    stain: str
    figure: float
    """To sort by: the positive share, or on H&E the median area."""
    given: str


class Entry(Record):
    """A slide in a project.

    Attributes
    ----------
    identity : str
        A hash of the slide's content, which survives moving and renaming.
    name : str
        The file's name.
    case, stain, diagnosis, site : str or None
        As the user gave them. Slides with one case are one patient's.
    note : str
    mpp : float or None
        The user's pixel size in µm, in place of the file's.
    reviewed : bool
        The user has marked it as read.
    answers : dict of str to Answer
        By the model's identity.
    """

    identity: Identity
    name: str
    path: str | None = None
    """Relative to the project, so that the two can move together."""
    last_seen: str | None = None
    """Absolute, so that the project can move alone."""
    size: int | None = None
    revision: str | None = None
    """What its results and features are filed under."""
    file_revision: str | None = None
    """Of the file at `last_seen`. A copy of a large slide has another."""
    case: str | None = None
    stain: str | None = None
    diagnosis: str | None = None
    site: str | None = None
    patient: str | None = None
    """What joins one patient's several cases."""
    listed: dict[str, str | float | None] = {}
    """What an archive's spreadsheet last gave, by fact. Whatever differs from it now is her correction."""
    features: str | None = None
    """Its feature file, relative to the slide's own folder."""
    note: str = ""
    mpp: PositiveFloat | None = None
    reviewed: bool = False
    mask_digest: str = ""
    train: bool | None = None
    """Whether its labels are ticked for training; None until the user has said."""
    model: Identity | None = None
    """The model that was last chosen for it."""
    answers: dict[Identity, Answer] = {}
    nuclei: NucleusLine | None = None
    waiting_for: Identity | None = None
    """The model that is yet to analyse it in the background."""
    tries: int = 0
    problem: str = ""

    @property
    def title(self) -> str:
        """With its case, since many laboratories call every patient's slide HE.tif."""
        return f"{self.name} (case {self.case})" if self.case else self.name

    @property
    def title_with_stain(self) -> str:
        return f"{self.stain}: {self.title}" if self.stain else self.title

    @property
    def given_to_a_count(self) -> str:
        return json.dumps([self.revision, self.mpp, self.mask_digest, self.stain])

    @property
    def nuclei_text(self) -> str:
        """Its latest count, if the slide, its pixel size, its mask and its stain are as they were."""
        if self.nuclei is None:
            return ""
        return self.nuclei.text if self.nuclei.given == self.given_to_a_count else "Nuclei out of date"

    def changed(self, **facts: Any) -> Self:
        try:
            return self.model_validate(dict(self) | facts)
        except ValidationError as error:
            raise LymphomaError(f"{self.name}: {first_problem(error)}.") from error

    def answer(self, model: str) -> Answer | None:
        """That model's answer, if the slide, its pixel size and its mask are still what it was given."""
        found = self.answers.get(model)
        if found is None or self.revision not in (None, found.revision):
            return None
        return found if (found.mpp, found.mask_digest) == (self.mpp, self.mask_digest) else None

    def shown_model(self, current: str) -> str:
        """The model whose answer is shown for it, given the project's current one."""
        is_answered_by_another = self.answers and current not in self.answers
        return self.model or (list(self.answers)[-1] if is_answered_by_another else current)


class Contents(Record):
    format_version: int = FORMAT_VERSION
    slides: dict[Identity, Entry] = {}
    sources: dict[str, bool] = {}
    """Training data other than labels, and whether each is ticked: see `training_data`."""
    archives: dict[str, Corrections] = {}
    """What the user has settled about each spreadsheet of cases, by its path from the project."""

    @model_validator(mode="after")
    def _is_filed_by_identity(self) -> Self:
        for identity, entry in self.slides.items():
            if entry.identity != identity:
                raise ValueError(f"the slide {entry.identity} is listed as {identity}")
        return self


class Index:
    def __init__(self, folder: Path) -> None:
        self.path = folder / INDEX
        self._parsed: tuple[str, Contents] | None = None

    def read(self) -> Contents:
        """As it is on disk now, since another window may have written it. Not to be changed."""
        text, parsed = read_text(self.path, MAX_BYTES), self._parsed
        if parsed is None or parsed[0] != text:
            parsed = self._parsed = text, self._parse(text)
        return parsed[1]

    def _parse(self, text: str) -> Contents:
        try:
            stored = json.loads(text)
            check_version(stored.get("format_version"), FORMAT_VERSION, str(self.path))
            return Contents.model_validate(stored)
        except DAMAGE as error:
            cause = first_problem(error) if isinstance(error, ValidationError) else error
            raise LymphomaError(f"{self.path} is damaged ({cause}); it has been left as it is.") from error

    def write(self, contents: Contents) -> None:
        stored = {"format_version": FORMAT_VERSION} | contents.model_dump(exclude_defaults=True)
        text = json.dumps(stored, ensure_ascii=False)
        write_text(self.path, text)
        self._parsed = text, contents

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.path.with_suffix(".lock"))

    @contextmanager
    def changing(self) -> Iterator[Contents]:
        """Yield contents whose dictionaries may be changed. Under a lock, so two windows lose nothing."""
        with self.locked():
            before = self.read()
            after = before.model_copy(
                update={name: dict(getattr(before, name)) for name in ("slides", "sources", "archives")}
            )
            yield after
            if after != before:
                self.write(after)
