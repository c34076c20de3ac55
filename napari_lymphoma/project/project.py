"""A project: a folder that holds all that is known of some cases, apart from their slides."""

import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_lymphoma.analysis.analyse import analyse
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import data_folder, readable
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.formats.data_set import lists_files, spreadsheet_of
from napari_lymphoma.formats.tilemap_file import load_tilemap, save_tilemap
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.project import places
from napari_lymphoma.project.alignments import Alignments
from napari_lymphoma.project.answers import Answered, read_answers
from napari_lymphoma.project.archives import add_archive, match_archive
from napari_lymphoma.project.casebook import Disagreement, SimilarCase, disagreements, similar_cases
from napari_lymphoma.project.cases import Case, describe, enter, group_cases
from napari_lymphoma.project.index import Entry, Index
from napari_lymphoma.project.labels import Labels
from napari_lymphoma.project.marks import Marks
from napari_lymphoma.project.masks import load_mask, mask_name, masks_digest, save_mask
from napari_lymphoma.project.models import Models
from napari_lymphoma.project.nuclei import NucleusCounts
from napari_lymphoma.project.results import answer_of, result_path, still_holds
from napari_lymphoma.project.table import add_table
from napari_lymphoma.project.tissue_maps.store import TissueMaps
from napari_lymphoma.slides.feature_file import is_feature_file
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.pairing import SlideFiles, find_slides_and_features, pair_up
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.tissue import Tissue

SlideKey = Entry | Slide | str
# Slides are entered in batches: the index is written whole, and an interrupted run keeps what it has read.
ADDED_AT_ONCE = 25


def _identity(slide: SlideKey) -> str:
    return slide if isinstance(slide, str) else slide.identity


class Project:
    """Cases and their slides, with the labels, masks, models and results that go with them.

    Get one from `open_project`. Every change is saved at once, and several programs may have one
    project open. Where a method takes a `slide`, an `Entry`, a `Slide` or an identity will do.

    Attributes
    ----------
    folder : Path
    labels : Labels
        The classes, and the annotations of each slide.
    models : Models
        Those that diagnose.
    tissue_maps : TissueMaps
        Each has classes and strokes of its own.
    marks : Marks
        The rulers, outlines and bookmarks of each slide.
    alignments : Alignments
        Of the slides that have been side by side.
    nuclei : NucleusCounts
        Where each slide's nuclei were counted, with the user's threshold and corrections.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> project = nl.open_project("study", create=True)
    >>> (entry,) = project.add(["slide.tif"])
    >>> project.describe(entry, case="patient-1", stain="H&E")
    >>> with project.open(entry) as slide:
    ...     result = project.analyse(slide)
    >>> [case.name for case in project.cases()], len(project.entry(entry).answers)
    (['patient-1'], 1)
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.index, self.labels, self.models = Index(folder), Labels(folder), Models(folder)
        self.tissue_maps = TissueMaps(folder)
        self.marks, self.alignments = Marks(folder, self.index), Alignments(folder)
        self.nuclei = NucleusCounts(folder, self.index)
        self.is_default = folder == data_folder().resolve()

    @property
    def name(self) -> str:
        """The folder's name."""
        return "Default project" if self.is_default else readable(self.folder.name)

    def slide_folder(self, slide: SlideKey) -> Path:
        """Where the slide's labels, masks and results are."""
        return self.folder / "slides" / _identity(slide)

    def feature_folder(self, slide: SlideKey) -> Path | None:
        """Where its features are. The default project leaves all but an archive's to the limited cache."""
        entry = slide if isinstance(slide, Entry) else self.index.read().slides.get(_identity(slide))
        is_kept = not self.is_default or (entry and entry.listed.get("diagnosis"))
        return self.folder / "features" / _identity(slide) if is_kept else None

    # Slides and cases.

    def slides(self) -> list[Entry]:
        """Every slide, in the order in which they were added."""
        return list(self.index.read().slides.values())

    def cases(self) -> list[Case]:
        """The slides, grouped by case."""
        return group_cases(self.slides())

    def entry(self, slide: SlideKey) -> Entry:
        """The slide's entry as it is now."""
        return self._entry_in(self.index.read().slides, slide)

    def _entry_in(self, slides: dict[str, Entry], slide: SlideKey) -> Entry:
        if _identity(slide) not in slides:
            raise LymphomaError(f"{getattr(slide, 'name', 'That slide')} is not in {self.name}.")
        return slides[_identity(slide)]

    def _enter(self, slides: list[Slide]) -> list[Entry]:
        with self.index.changing() as contents:
            return [enter(self.folder, contents.slides, slide) for slide in slides]

    def _paired(self, paths: Iterable[Path]) -> list[SlideFiles]:
        """A feature file may be that of a slide that is already here."""
        paths = list(paths)
        own = filter(None, map(self.locate, self.slides())) if any(map(is_feature_file, paths)) else ()
        given, known = set(paths), set(map(places.place_of, paths))
        pairs = pair_up([*paths, *(path for path in own if path not in known)])
        return [files for files in pairs if files.slide in given or files.features in given]

    def add(
        self,
        paths: Iterable[str | Path],
        *,
        progress: Progress = silent,
        on_error: Callable[[LymphomaError], object] | None = None,
    ) -> list[Entry]:
        """Add slides, which stay where they are. One that is already there is noted at its new place.

        Parameters
        ----------
        paths : iterable of str or Path
            An ``.h5`` file of features goes with the slide of its name, if there is one.
        progress : callable
            Is given each step, and may raise to cancel.
        on_error : callable, optional
            Is given the error of each slide that cannot be opened, and the rest go on.
            Without it the first is raised.

        Returns
        -------
        list of Entry
        """
        found, added, waiting = self._paired(map(Path, paths)), [], []
        try:
            for done, files in enumerate(found):
                progress(Step("Adding slides", done, len(found)))
                try:
                    with files.open() as slide:
                        waiting.append(slide)
                except LymphomaError as error:
                    if on_error is None:
                        raise
                    on_error(error)
                if len(waiting) == ADDED_AT_ONCE:
                    added += self._enter(waiting)
                    waiting = []
        finally:
            added += self._enter(waiting)
        return added

    def add_table(self, path: str | Path, progress: Progress = silent) -> list[str]:
        """Add slides, and what is known of them, from a spreadsheet. A faulty row changes nothing.

        Parameters
        ----------
        path : str or Path
            A CSV file with the column ``file``, and any of ``case``, ``stain``, ``diagnosis`` (or
            ``label``), ``site``, ``mpp``, ``note`` and ``annotations``. A ``file`` is a path from the
            table's folder, or the name of a slide in the project. An empty cell leaves the stored value.
            With no ``file``, as in ``Case, Diagnosis``, its cases are found in the names of the
            project's slides. An ``.xlsx`` file will do for either.
        progress : callable
            Is given each step, and may raise to cancel.

        Returns
        -------
        list of str
            Notes for the user. The first says how many slides were described and added.

        Examples
        --------
        >>> from pathlib import Path
        >>> import napari_lymphoma as nl
        >>> _ = Path("cases.csv").write_text("file,case,diagnosis\\nslide.tif,patient-1,FL")
        >>> nl.open_project("tabled", create=True).add_table("cases.csv")
        ['cases.csv describes 1 slide, of which 1 is new to the project.']
        """
        if lists_files(Path(path)):
            return add_table(self, path, progress)
        matching = match_archive(self, Path(path))
        return [*matching.notes(), *add_archive(self, matching, progress)[1:]]

    def add_archive(self, folder: str | Path, progress: Progress = silent) -> list[str]:
        """Add the slides of a folder that have a case in its spreadsheet. Run it again when that has grown.

        Parameters
        ----------
        folder : str or Path
            Or the spreadsheet in it, if it has several.
        progress : callable
            Is given each step, and may raise to cancel.

        Returns
        -------
        list of str
            Notes for the user: what was matched, and what was left out.

        Raises
        ------
        LymphomaError
            If a match or a diagnosis is ambiguous. The message names the rows, and nothing is changed.
        """
        table = spreadsheet_of(Path(folder))
        matching = match_archive(self, table, table.parent)
        return [*matching.notes(), *add_archive(self, matching, progress)]

    def take(self, slide: Slide) -> Slide:
        """Add a slide that is already open, and return it with the project's pixel size and features."""
        (entry,) = self._enter([slide])
        ours = replace(slide, revision=entry.revision or slide.revision)
        features = slide.features or (slide.path and places.features_of(entry, slide.path))
        return replace(ours, feature_folder=self.feature_folder(entry), features=features).with_mpp(entry.mpp)

    def describe(self, slide: SlideKey, **facts: Any) -> None:
        """Set a slide's `case`, `stain`, `diagnosis`, `site`, `note`, `mpp` or `reviewed`.

        A diagnosis or a site goes to the other slides of its case too.
        """
        with self.index.changing() as contents:
            describe(contents.slides, self._entry_in(contents.slides, slide).identity, facts)

    def remove(self, slide: SlideKey) -> None:
        """Delete all that the project holds of a slide, its labels included. The slide's file stays."""
        features = self.feature_folder(slide)
        with self.index.changing() as contents:
            del contents.slides[self._entry_in(contents.slides, slide).identity]
        self.labels.forget(_identity(slide))
        self.tissue_maps.forget_slide(_identity(slide))
        self.alignments.forget(_identity(slide))
        for folder in (self.slide_folder(slide), features):
            if folder and folder.exists():
                shutil.rmtree(folder)

    # Finding the slides' files.

    def locate(self, entry: Entry) -> Path | None:
        """Where the slide seems to be, without opening it; None if it has moved."""
        return next(iter(places.candidates(self.folder, entry)), None)

    def open(self, slide: SlideKey) -> Slide:
        """Open one of the project's slides, with the pixel size that the project has for it."""
        return self.take(places.open_file(self.folder, self.entry(slide)))

    def find_moved(self, folder: str | Path, progress: Progress = silent) -> list[Entry]:
        """Look in a folder and below it for the slides that have moved, and return those found."""
        entries = self.index.read().slides
        located = {identity: self.locate(entry) for identity, entry in entries.items()}
        # Not only the sizes of those that are missing: another file may have taken a slide's place.
        sizes = {entry.size for entry in entries.values()}
        has_any_size = any(entries[key].size is None for key, path in located.items() if path is None)
        # Known ones too, since two slides may have changed places.
        paths = find_slides_and_features(Path(folder))
        found: list[Entry] = []
        for done, path in enumerate(paths):
            progress(Step("Looking for moved slides", done, len(paths)))
            if has_any_size or places.file_size(path) in sizes:
                with suppress(LymphomaError), open_slide(path) as slide:
                    if slide.identity in entries and not places.is_there(self.folder, self.entry(slide)):
                        found += self._enter([slide])
        return found

    # Masks and results.

    def mask(self, slide: SlideKey, cells: bool = False) -> Tissue | None:
        """The mask that the user has painted: of the tissue, or of the white cells."""
        return load_mask(self.slide_folder(slide) / mask_name(cells))

    def save_mask(self, slide: SlideKey, mask: Tissue, cells: bool = False) -> None:
        """Keep a painted mask. Answers that were found under another are then out of date."""
        save_mask(mask, self.slide_folder(self.entry(slide)) / mask_name(cells))
        self.describe(slide, mask_digest=masks_digest(self.slide_folder(slide)))

    def result(self, slide: Slide, model: str | None = None, whole: bool = True) -> TileMap | None:
        """The stored result of an open slide, unless the slide or its pixel size has changed since.

        Parameters
        ----------
        slide : Slide
            From `open`.
        model : str, optional
            A model's identity. The default is the project's current one.
        whole : bool
            False for the last part of the slide that was analysed.

        Returns
        -------
        TileMap or None
        """
        path = result_path(self.slide_folder(slide), model or self.models.current, whole)
        if not path.exists():
            return None
        result = self._renamed(load_tilemap(path))
        return self._as_described(result, slide) if still_holds(result, slide) else None

    def _as_described(self, result: TileMap, slide: Slide) -> TileMap:
        entry = self.entry(slide)
        return result.at_site(entry.site).of_stain(entry.stain)

    def _renamed(self, result: TileMap) -> TileMap:
        """Under the name that its model has now."""
        card = result.about.card
        card = card.model_copy(update={"name": self.models.cards().get(card.identity, card).name})
        return replace(result, about=result.about.model_copy(update={"card": card}))

    def has_result(self, entry: Entry, model: str) -> bool:
        """Whether a model's answer still holds and its map is stored. The slide is not opened."""
        return bool(entry.answer(model)) and result_path(self.slide_folder(entry), model, True).exists()

    def save_result(self, result: TileMap, mask_digest: str | None = None) -> None:
        """Keep a result. `mask_digest` is the entry's when the analysis began; by default it is as stored."""
        if result.unseen is not None:  # An estimate is nobody's answer, nor a part of the slide.
            return
        about, model = result.about, result.about.card.identity
        with self.index.changing() as contents:
            entry = self._entry_in(contents.slides, about.identity)
            path = result_path(self.slide_folder(entry), model, about.complete)
            save_tilemap(result.with_guesses(False), path)
            if about.complete:
                if mask_digest is None:
                    mask_digest = entry.answers.get(model, entry).mask_digest
                answers = entry.answers | {model: answer_of(self._renamed(result), mask_digest)}
                contents.slides[entry.identity] = entry.changed(answers=answers, problem="")

    def analyse(self, slide: Slide, model: Model | None = None, **options: Any) -> TileMap:
        """Analyse an open slide under its painted mask, and keep the result.

        Parameters
        ----------
        slide : Slide
            From `open`.
        model : Model, optional
            The default is the project's current one. Any other is added to the project.
        **options
            As for `analyse`. With `region`, the whole slide's result is left as it is. A sampled
            result is not kept.

        Returns
        -------
        TileMap
        """
        if isinstance(model, TissueModel):
            raise LymphomaError("A project runs a tissue map through `predict`.")
        mask_digest = self.entry(slide).mask_digest
        model = model or self.models.load()
        self.models.add(model)
        result = analyse(slide, model, tissue=self.mask(slide, model.recipe.tiling.cells), **options)
        result = self._as_described(result, slide)
        self.save_result(result, mask_digest)
        return result

    def answers(self) -> dict[str, Answered]:
        """By each slide's identity: its `slide` answer in short, and its `case`'s if that has several."""
        return read_answers(self.slides(), self.models.indices(), self.models.current)

    def similar_cases(self, slide: Slide, result: TileMap, count: int = 5) -> list[SimilarCase]:
        """The cases that a model learned from that are most like a slide. Never the same patient's.

        Parameters
        ----------
        slide : Slide
            From `open`.
        result : TileMap
            Its result, by one of the project's models that learned from an archive.
        count : int
            How many cases to give.

        Returns
        -------
        list of SimilarCase
            The most alike first, each with its `entry`, and its `boxes` that match the slide's `own_boxes`.
        """
        return similar_cases(self.models.load(result.model_identity), slide, result, self.slides(), count)

    def disagreements(self, model: str | None = None) -> list[Disagreement]:
        """The cases whose diagnosis a model did not believe when they were held out. They may be mislabelled.

        Parameters
        ----------
        model : str, optional
            The identity of a model that learned from an archive. The default is the current one.

        Returns
        -------
        list of Disagreement
            The least believed first, each with an `entry`, what it was `taught` and the model's `leaning`.
        """
        return disagreements(self.models.load(model), self.slides())

    # Models.

    def rename_model(self, model: str, name: str) -> None:
        """Give a model, known by its identity, another name."""
        self.models.rename(model, name)
        renamed = {"model_name": self.models.cards()[model].name}
        with self.index.changing() as contents:
            for entry in contents.slides.values():
                if model in entry.answers:
                    answers = entry.answers | {model: entry.answers[model].model_copy(update=renamed)}
                    contents.slides[entry.identity] = entry.changed(answers=answers)

    def delete_model(self, model: str) -> None:
        """Delete a model, known by its identity, and its results. Labels stay."""
        self.models.delete(model)
        with self.index.changing() as contents:
            for entry in contents.slides.values():
                for whole in (True, False):
                    result_path(self.slide_folder(entry), model, whole).unlink(missing_ok=True)
                answers = {key: answer for key, answer in entry.answers.items() if key != model}
                unset = {fact: None for fact in ("model", "waiting_for") if getattr(entry, fact) == model}
                contents.slides[entry.identity] = entry.changed(answers=answers, **unset)
