"""Run jobs into an output folder: a result folder for each, and one table."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress
from napari_lymphoma.batch import case_answers
from napari_lymphoma.batch.claims import claim_folders
from napari_lymphoma.batch.cohort_table import TABLE, write_cohort_table
from napari_lymphoma.batch.jobs import Job, Outcome
from napari_lymphoma.batch.runners import run_jobs
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.models.tissue_map.recipe import KIND
from napari_lymphoma.reports.result_folder import read_summary


def _check_kind(folders: Sequence[Path], model: Model | TissueModel) -> None:
    """A newer result replaces an older one, but a diagnosis is no newer tissue map."""
    for folder in folders:
        summary = read_summary(folder)
        if summary and (is_map := summary.get("kind") == KIND) != isinstance(model, TissueModel):
            held = "a tissue map" if is_map else "a diagnosis"
            raise LymphomaError(f"{folder} holds {held}, which would be lost; choose another output folder.")


def run_into_folders(
    work: Sequence[Job | Outcome],
    out: Path,
    model: Model | TissueModel,
    scheduler: str | None,
    progress: Progress,
    on_outcome: Callable[[Outcome], object],
) -> list[Outcome]:
    """Give each job a folder under `out`, run it, and return the outcomes in order.

    An `Outcome` in `work` is of a slide that has failed already. It only gets its row.
    """
    out = out.resolve()
    jobs = [each for each in work if isinstance(each, Job)]
    # The claim lasts until the table is written, so that no other run can make a row untrue before then.
    with claim_folders([job.slide for job in jobs], out, progress) as folders:
        _check_kind(folders, model)
        jobs = [replace(job, folder=folder) for job, folder in zip(jobs, folders, strict=True)]
        finished = {}
        with closing(run_jobs(jobs, scheduler=scheduler, progress=progress)) as running:
            for outcome in running:
                finished[outcome.job.folder] = outcome
                on_outcome(outcome)
        in_order = (finished[folder] for folder in folders)
        outcomes = [each if isinstance(each, Outcome) else next(in_order) for each in work]
        write_cohort_table(out / TABLE, outcomes, model)
        if isinstance(model, Model) and (answers := case_answers.case_answers(outcomes, model)):
            case_answers.write_case_answers(out / case_answers.TABLE, answers, model.classes)
        else:  # An earlier run's would be taken for this one's.
            (out / case_answers.TABLE).unlink(missing_ok=True)
    return outcomes
