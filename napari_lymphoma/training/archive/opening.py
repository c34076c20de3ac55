"""Whether some samples are an archive, and the first steps that training and evaluation share."""

from collections.abc import Sequence

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.models.card import Confound
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.training.archive.confounds import find_confounds
from napari_lymphoma.training.archive.inspection import Inspected, inspect_slides
from napari_lymphoma.training.archive.slides import ArchiveSlides, number_slides, refuse
from napari_lymphoma.training.encoders import uses_feature_files
from napari_lymphoma.training.samples import Sample


def _recipe(start: Recipe | Model) -> Recipe:
    return start.recipe if isinstance(start, Model) else start


def _has_cases(samples: Sequence[Sample]) -> bool:
    """Two each of two diagnoses."""
    cases: dict[str, set[str]] = {}
    for sample in (sample for sample in samples if sample.case):
        cases.setdefault(str(sample.label).casefold(), set()).add(str(sample.case).casefold())
    return sum(len(each) >= 2 for each in cases.values()) >= 2


def check_unannotated(samples: Sequence[Sample]) -> None:
    for sample in samples:
        if sample.annotations:
            raise LymphomaError(
                f"{sample.name} has labelled regions, and feature files take a diagnosis alone."
            )


def is_archive(samples: Sequence[Sample], start: Recipe | Model) -> bool:
    """Whether to learn from whole cases. If not, each tile is taught its own label."""
    recipe, annotated = _recipe(start), next((sample for sample in samples if sample.annotations), None)
    if uses_feature_files(samples, start):
        check_unannotated(samples)
        return True
    is_plain = not (
        recipe.learns_encoder
        or recipe.augmentation.copies
        or recipe.augmentation.balance
        or recipe.tiling.cells
    )
    if recipe.learner == "auto" or isinstance(start, Model):
        return recipe.learner != "tiles" and is_plain and not annotated and _has_cases(samples)
    if recipe.learner != "tiles" and annotated:
        raise LymphomaError(
            f"The recipe {recipe.name} learns from whole cases, and {annotated.name} has labelled regions; "
            "use the diagnoses alone, or the recipe tiles."
        )
    if recipe.learner != "tiles" and not is_plain:
        raise LymphomaError(
            f"The learner {recipe.learner} takes no augmentation, cells or encoder that learns."
        )
    return recipe.learner != "tiles"


def inspect_for(
    samples: Sequence[Sample], start: Recipe | Model, progress: Progress
) -> tuple[list[Inspected], list[tuple[Sample, str]]]:
    return inspect_slides(
        samples, None if uses_feature_files(samples, start) else _recipe(start).tiling, progress
    )


def open_archive(
    samples: Sequence[Sample], start: Recipe | Model, known_classes: tuple[str, ...], progress: Progress
) -> ArchiveSlides:
    inspected, problems = inspect_for(samples, start, progress)
    refuse(problems)
    return number_slides(inspected, known_classes)


def announce_confounds(slides: ArchiveSlides, progress: Progress) -> tuple[Confound, ...]:
    """Before the long part, so that there is time to stop and mend the archive."""
    confounds = find_confounds(slides)
    for confound in confounds:
        progress(Step(str(confound)))
    return confounds
