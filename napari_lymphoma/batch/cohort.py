"""`predict`: many slides, resumably, into a folder each and one table."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from napari_lymphoma.analysis.analyse import NOT_QUICK
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.batch import project_runs
from napari_lymphoma.batch.described_inputs import describe_inputs
from napari_lymphoma.batch.into_folders import run_into_folders
from napari_lymphoma.batch.jobs import Bound, Job, Outcome
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.model_file import load_model, load_tissue_model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.project.opening import as_project
from napari_lymphoma.project.project import Project
from napari_lymphoma.project.tissue_work import find_model


def _project_or_slides(inputs: Iterable[str | Path | Project]) -> Project | list[str | Path]:
    given = [as_project(each) or each for each in inputs]
    projects = [each for each in given if isinstance(each, Project)]
    if projects and len(given) > 1:
        raise LymphomaError(f"{projects[0].name} is a project, so it must be the only input.")
    return projects[0] if projects else [each for each in given if not isinstance(each, Project)]


def _bound(within: Sequence[str | Path], find: Callable[[str | Path], str]) -> tuple[Bound, TissueModel]:
    """Checked now, so that a misspelt class does not fail on each of five hundred slides."""
    if isinstance(within, str) or len(within) < 2:
        raise LymphomaError("--within needs a tissue map, and then at least one of its classes.")
    model = load_tissue_model(source := find(within[0]))
    classes = tuple(model.card.spelt(str(name)) for name in within[1:])
    return Bound(source, model.card.identity, classes), model


def predict(
    inputs: Iterable[str | Path | Project],
    out: str | Path | None = None,
    model: str | Path | None = None,
    *,
    mpp: float | None = None,
    site: str | None = None,
    quick: bool = False,
    gradcam: bool = False,
    guesses: bool = False,
    unjudged: bool = False,
    smallest_um: float | None = None,
    within: Sequence[str | Path] | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress = silent,
    on_outcome: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """Analyse many slides, into a folder each and one `cohort.csv`.

    A slide that was finished with the same model and options is skipped. One that fails is reported,
    keeps any earlier result, and does not stop the rest. Several runs may share `out`; a run that has
    a slide in common with another waits for it.

    A project's slides are analysed with its pixel sizes and masks, and it keeps their results and
    features.

    Parameters
    ----------
    inputs : iterable of str, Path or Project
        Slides, folders to search at any depth, and `.txt` files with a slide on each line. Or one
        project, or its folder, alone. A spreadsheet of cases, given or lying in a given folder, tells
        each slide's case and site, and each case then gets one answer in `case-answers.csv`.
        For a model that was trained on `.h5` feature files, give those, with or without their slides.
    out : str or Path, optional
        Gets a folder named as each slide is, or `name (2)` if that is another slide's. Only a project
        can do without it, and then takes none of `quick`, `gradcam`, `guesses`, `unjudged`, `within`
        and `scheduler`.
    model : str or Path, optional
        A model file, `default` for the bundled model, or the name of one of the project's models or
        tissue maps. Without it, the project's current model, or else the bundled one. A project
        keeps a copy of a file.
    mpp : float, optional
        The pixel size of every slide in µm, in place of what the files say. Not for a project.
    site : str, optional
        The laboratory that every slide is from. One that the model has not met is judged by the
        thresholds that were found by site. Not for a project.
    quick : bool
        Stop each slide once an even sample of its tiles has settled its probabilities to within 0.03.
        The summary's `sample` says how much was seen. A project does not keep such a result.
    gradcam : bool
        Also write `gradcam.ome.tif`.
    guesses : bool
        Colour unfamiliar tissue with the model's guesses, labelled as such.
    unjudged : bool
        Make QuPath objects of unfamiliar, fatty and excluded areas too.
    smallest_um : float, optional
        For a tissue map: the diameter below which a region joins the tissue around it.
    within : sequence, optional
        A tissue map, given as `model` is, and then some of its classes. Only those are diagnosed.
    device : str
        `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. With several GPUs, each takes the next slide.
    scheduler : str, optional
        The address of a Dask scheduler. Its workers need the slides, the model and `out` at the
        same paths.
    progress : callable, optional
        Given each `Step`. It may raise `CancelledError` to stop.
    on_outcome : callable, optional
        Given each slide's outcome as soon as it is known.

    Returns
    -------
    list of Outcome
        One for each slide, in order, with `status` (`analysed`, `skipped` or `failed`), `summary`,
        `error` and `job.folder`.

    Raises
    ------
    LymphomaError
        If the model, a list, the device or the scheduler cannot be used, or a folder holds no slide.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> for outcome in nl.predict(["p1/HE.tif", "p2/HE.tif"], "results"):
    ...     print(outcome.job.folder.name, outcome.status)
    HE.tif analysed
    HE.tif (2) analysed
    >>> project = nl.open_project("study", create=True)
    >>> _ = project.add(["slide.tif"])
    >>> [outcome.status for outcome in nl.predict([project])]
    ['analysed']
    """
    given = _project_or_slides(inputs)

    def find(name: str | Path) -> str:
        source = find_model(given, name, device, progress) if isinstance(given, Project) else name
        return "default" if source == "default" else str(Path(source).resolve())

    if model is None and isinstance(given, Project):
        model = given.models.source(given.models.current)
    loaded = load_model(source := find(model or "default"))
    like = Job(
        Path(),
        Path(),
        source,
        loaded.card.identity,
        mpp,
        gradcam,
        device,
        guesses,
        unjudged,
        site=site,
        quick=quick,
    )
    tissue_model = loaded if isinstance(loaded, TissueModel) else None
    if tissue_model and (guesses or within):
        raise LymphomaError(
            f"--guesses and --within are for a diagnosis, and {loaded.card.name} is a tissue map."
        )
    if tissue_model and quick:
        raise LymphomaError(NOT_QUICK.format(loaded.card.name))
    if gradcam and isinstance(loaded, Model) and loaded.imported:
        raise LymphomaError(f"{loaded.gradcam_note} Leave out --gradcam.")
    if within:
        bound, tissue_model = _bound(within, find)
        like = replace(like, within=bound)
    if tissue_model:
        sized = tissue_model if smallest_um is None else tissue_model.with_smallest(smallest_um)
        like = replace(like, smallest_um=sized.recipe.smallest_um)
    elif smallest_um is not None:
        raise LymphomaError("--smallest is for a tissue map.")
    if not isinstance(given, Project):
        if out is None:
            raise LymphomaError("Say where the results go, with --out. Only a project can keep them itself.")
        jobs = describe_inputs(given, like, isinstance(loaded, Model) and loaded.imported is not None)
        return run_into_folders(jobs, Path(out), loaded, scheduler, progress, on_outcome)
    if mpp is not None:
        raise LymphomaError("A project has a pixel size for each slide; set it there, and leave out --mpp.")
    if site is not None:
        raise LymphomaError("A project has a site for each slide; set it there, and leave out --site.")
    if out is not None:
        return project_runs.with_folders(given, loaded, like, Path(out), scheduler, progress, on_outcome)
    if quick or gradcam or guesses or unjudged or within or scheduler:
        raise LymphomaError("--quick, --gradcam, --guesses, --unjudged, --within and --scheduler need --out.")
    if isinstance(loaded, TissueModel):
        return project_runs.mapped_in_place(given, loaded, like, progress, on_outcome)
    return project_runs.in_place(given, loaded, like, progress, on_outcome)
