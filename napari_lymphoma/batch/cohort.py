"""`predict`: many slides, resumably, into a folder each and one table."""

from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.batch.claims import claim_folders
from napari_lymphoma.batch.cohort_table import TABLE, write_cohort_table
from napari_lymphoma.batch.inputs import find_inputs
from napari_lymphoma.batch.jobs import Job, Outcome, run_job
from napari_lymphoma.batch.runners import run_jobs
from napari_lymphoma.models.model_file import load_model

__all__ = ["TABLE", "Job", "Outcome", "predict", "run_job"]


def predict(
    inputs: Iterable[str | Path],
    out: str | Path,
    model: str | Path = "default",
    *,
    mpp: float | None = None,
    gradcam: bool = False,
    guesses: bool = False,
    unjudged: bool = False,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress = silent,
    on_outcome: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """Analyse many slides, into a folder each and one `cohort.csv`.

    A slide that was finished with the same model and options is skipped. One that fails is reported,
    keeps any earlier result, and does not stop the rest. Several runs may share `out`; a run that has
    a slide in common with another waits for it.

    Parameters
    ----------
    inputs : iterable of str or Path
        Slides, folders to search at any depth, and `.txt` files with a slide on each line.
    out : str or Path
        Gets a folder named as each slide is, or `name (2)` if that is another slide's.
    model : str or Path
        A model file, or `default` for the bundled model.
    mpp : float, optional
        The pixel size of every slide in µm, in place of what the files say.
    gradcam : bool
        Also write `gradcam.ome.tif`.
    guesses : bool
        Colour unfamiliar tissue with the model's guesses, labelled as such.
    unjudged : bool
        Make QuPath objects of unfamiliar, fatty and excluded areas too.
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
    """
    loaded, out = load_model(model), Path(out).resolve()
    source = "default" if model == "default" else str(Path(model).resolve())
    slides = find_inputs(inputs)
    # The claim lasts until the table is written, so that no other run can make a row untrue before then.
    with claim_folders(slides, out, progress) as folders:
        jobs = [
            Job(slide, folder, source, loaded.card.identity, mpp, gradcam, device, guesses, unjudged)
            for slide, folder in zip(slides, folders, strict=True)
        ]
        finished = {}
        with closing(run_jobs(jobs, scheduler=scheduler, progress=progress)) as running:
            for outcome in running:
                finished[outcome.job.folder] = outcome
                on_outcome(outcome)
        outcomes = [finished[folder] for folder in folders]
        write_cohort_table(out / TABLE, outcomes, loaded.classes)
    return outcomes
