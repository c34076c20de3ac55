"""A labelled image or slide."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import readable
from napari_lymphoma.models.calibration import NON_CLASSES
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.feature_file import is_feature_file
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.tissue import Tissue

# NIA: sj-05-6124-R3_001. BreakHis: SOB_B_A-14-22549AB-100-001, where AB is the block.
CASE_PATTERNS = (r"(sj-\d+-\d+)(?:-R\d+)?_\d+", r"SOB_[BM]_[A-Z]+-(\d+-\d+)[A-Z]*-\d+-\d+")


@dataclass(frozen=True)
class Sample:
    """A labelled image or slide, for training or evaluation.

    Parameters
    ----------
    source : Path or Slide
        The file, or a slide that is open.
    label : str, optional
        The class of all its tissue. Not used if there are annotations.
    case : str, optional
        The patient. Samples of one case are never on both sides of a test.
    mpp : float, optional
        The pixel size in µm, in place of the one in the file.
    annotations : tuple of Annotation, optional
        Labelled regions. Only the tiles within them are used.
    tissue : Tissue, optional
        A mask that the user has corrected, in place of the automatic one.
    label_store : str, optional
        The identity of the label store that the annotations are from.
    feature_folder : Path, optional
        Where a project keeps this slide's features.
    revision : str, optional
        The revision of the slide that the project keeps them under.
    site, stain : str, optional
        The laboratory that it came from, and its stain.
    patient : str, optional
        If a patient can have several cases: what joins them, so that they too stay on one side.
    features : Path, optional
        An ``.h5`` file of its tiles' features. Without the slide, give that file as `source`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import napari_lymphoma as nl
    >>> sample = nl.Sample(Path("slide.tif"), label="FL", case="patient-1")
    >>> sample.name, sample.label
    ('slide.tif', 'FL')
    """

    source: Path | Slide
    label: str | None = None
    case: str | None = None
    mpp: float | None = None
    annotations: tuple[Annotation, ...] = ()
    tissue: Tissue | None = None
    label_store: str | None = None
    feature_folder: Path | None = None
    revision: str | None = None
    site: str | None = None
    stain: str | None = None
    patient: str | None = None
    features: Path | None = None

    @property
    def has_pixels(self) -> bool:
        """False if there is only a feature file."""
        path = self.source.path if isinstance(self.source, Slide) else Path(self.source)
        return not (path and is_feature_file(path))

    @property
    def name(self) -> str:
        """The file's name, for people."""
        return readable(self.source.name)

    def opened(self) -> AbstractContextManager[Slide]:
        """Its slide, with the sample's pixel size, for a ``with`` block.

        Returns
        -------
        context manager of Slide
            A slide that was given open is left open.

        Examples
        --------
        >>> from pathlib import Path
        >>> import napari_lymphoma as nl
        >>> with nl.Sample(Path("slide.tif"), "FL", mpp=0.25).opened() as slide:
        ...     print(slide.scale.x)
        0.25
        """
        if isinstance(self.source, Slide):
            slide = replace(self.source, features=self.features) if self.features else self.source
            return nullcontext(slide.with_mpp(self.mpp) if self.mpp else slide)
        slide = open_slide(self.source, self.mpp)
        return replace(
            slide, revision=self.revision or slide.revision, features=self.features or slide.features
        )


def case_from_name(file_name: str) -> str | None:
    matches = (re.match(pattern, file_name, re.IGNORECASE) for pattern in CASE_PATTERNS)
    return next((match[1].lower() for match in matches if match), None)


def check_class_name(name: str) -> None:
    if not name.strip() or name.strip().casefold() in NON_CLASSES.values():
        raise LymphomaError(f"'{name}' cannot be a class: it is empty, or an answer of the model's own.")


def spellings(names: Iterable[str], preferred: Iterable[str] = ()) -> dict[str, str]:
    """One spelling for names that differ only in letter case: a preferred one, or the commonest."""
    counts = Counter(names)
    chosen = {name.casefold(): name for name in preferred}
    for name, _ in counts.most_common():
        chosen.setdefault(name.casefold(), name)
    return {name: chosen[name.casefold()] for name in counts}
