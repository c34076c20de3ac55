"""Samples and a recipe, or a model to start from -> a new model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import overload

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.models.tissue_map.recipe import TissueRecipe
from napari_lymphoma.training.archive.opening import is_archive
from napari_lymphoma.training.archive.train import train_on_archive
from napari_lymphoma.training.from_tiles import train_on_tiles
from napari_lymphoma.training.recipes import check_classifiers, load_diagnosis_recipe
from napari_lymphoma.training.samples import Sample
from napari_lymphoma.training.stains import of_one_stain
from napari_lymphoma.training.tissue_map.teaching import train_tissue_map

ONLY_AN_ARCHIVE = (
    "--scheduler shares the encoding of an archive: whole slides, each with a case and a diagnosis."
)


@overload
def train(
    samples: Sequence[Sample],
    start: Recipe | Model | None = None,
    *,
    name: str = "model",
    credit: str = "",
    keep_old_data: bool = True,
    label_store: str | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress = silent,
    on_preview: Callable[[Model], None] | None = None,
) -> Model: ...
@overload
def train(
    samples: Sequence[Sample],
    start: TissueRecipe | TissueModel,
    *,
    name: str = "model",
    credit: str = "",
    keep_old_data: bool = True,
    label_store: str | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress = silent,
    on_preview: Callable[[Model], None] | None = None,
) -> TissueModel: ...
def train(
    samples: Sequence[Sample],
    start: Recipe | Model | TissueRecipe | TissueModel | None = None,
    *,
    name: str = "model",
    credit: str = "",
    keep_old_data: bool = True,
    label_store: str | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress = silent,
    on_preview: Callable[[Model], None] | None = None,
) -> Model | TissueModel:
    """Train a model by a recipe, or from another model.

    It is scored and calibrated by cross-validation, with whole cases held out if there are enough.
    Whole slides with cases are an archive, for which the recipe ``default`` chooses its learner.
    Only the commonest stain is used.

    Parameters
    ----------
    samples : sequence of Sample
        The labelled images and slides.
    start : Recipe, Model, TissueRecipe or TissueModel, optional
        A model's encoder is kept. The default is the recipe ``default``. For a tissue map the samples'
        annotations are the strokes, and `credit`, `label_store` and `on_preview` are not used.
    name, credit : str, optional
        For the model's card.
    keep_old_data : bool, optional
        Mix in the starting model's stored features, less those that the new labels replace.
    label_store : str, optional
        The identity of a label store whose labels, as they are now, are among the samples.
        What the starting model remembers from that store is dropped.
    device : str, optional
        ``auto`` (a GPU if there is one), ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
    scheduler : str, optional
        The address of a Dask scheduler to encode an archive's slides on. Its workers need the slides
        and the project at the same paths. Without one, several GPUs share that work.
    progress : callable, optional
        Is given each step, and may raise to cancel.
    on_preview : callable, optional
        Is given a quick linear model first, unless this is an archive or an encoder has to be trained.

    Returns
    -------
    Model or TissueModel

    Raises
    ------
    LymphomaError
        If there are not two classes with two tiles each, or an image cannot be read.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> recipe = nl.make_recipe(
    ...     "quick", encoders=[{"kind": "handcrafted"}], classifiers=[{"kind": "logistic"}], folds=2
    ... )
    >>> model = nl.train(nl.read_data("cases"), recipe, name="mine")
    >>> model.classes, model.card.score.split
    (('Follicle', 'Paracortex'), 'case')
    """
    if isinstance(start, TissueRecipe | TissueModel):
        if scheduler:
            raise LymphomaError(ONLY_AN_ARCHIVE)
        return train_tissue_map(samples, start, name, keep_old_data, device, progress)
    start = start or load_diagnosis_recipe("default")
    check_classifiers(start.recipe if isinstance(start, Model) else start)
    choose_device("cpu" if scheduler else device)
    is_remembered = isinstance(start, Model) and (keep_old_data or start.recipe.learns_encoder)
    parent = start.card if isinstance(start, Model) and is_remembered else None
    samples, stain, notes = of_one_stain(samples, parent.stain if parent else None)

    def named(model: Model, name: str) -> Model:
        facts = {"name": name, "stain": stain, "notes": (*model.card.notes, *notes)}
        facts["credit"] = f"{credit} {parent.credit if parent else ''}".strip()
        return replace(model, card=model.card.model_copy(update=facts))

    if is_archive(samples, start):
        model = train_on_archive(
            samples, start, keep_old_data=keep_old_data, label_store=label_store, device=device,
            scheduler=scheduler, progress=progress,
        )  # fmt: skip
    elif scheduler:
        raise LymphomaError(ONLY_AN_ARCHIVE)
    else:
        model = train_on_tiles(
            samples, start, keep_old_data=keep_old_data, label_store=label_store, device=device,
            progress=progress,
            on_preview=(lambda quick: on_preview(named(quick, f"{name} (preview)"))) if on_preview else None,
        )  # fmt: skip
    return named(model, name)
