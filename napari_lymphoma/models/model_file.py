"""Saving and loading a model of either kind, and the entries that a diagnosis model's file has."""

import zipfile
from dataclasses import fields
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from pydantic import PositiveFloat

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.schema import Record
from napari_lymphoma.base.threads import map_ahead
from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.features.extractor import Extractor
from napari_lymphoma.features.graphs import Graph
from napari_lymphoma.features.quality import QualityLimits
from napari_lymphoma.models import migration
from napari_lymphoma.models.bag_model import BagModel
from napari_lymphoma.models.calibration import Calibration
from napari_lymphoma.models.card import Card
from napari_lymphoma.models.casebook import Casebook
from napari_lymphoma.models.classifiers import Classifier
from napari_lymphoma.models.container import (
    FORMAT_VERSION,
    INDEX,
    open_archive,
    pack,
    read_arrays,
    read_entry,
    write_archive,
)
from napari_lymphoma.models.ensemble import Ensemble
from napari_lymphoma.models.explainer import Explainer
from napari_lymphoma.models.familiarity import TrainingDistribution
from napari_lymphoma.models.memory import Memory, Rows
from napari_lymphoma.models.mlp import Mlp
from napari_lymphoma.models.model import Head, Model
from napari_lymphoma.models.projection import Projection
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.models.tissue_map.entries import TissueIndex, read_tissue_model, tissue_entries
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.models.tissue_map.recipe import KIND

SUFFIX = ".lymphoma"
REMEMBERED = ("vectors", "met", "fingerprints")
# Columns of `Rows` that have another name in the file.
STORED_NAMES = {"training_round": "cohort", "duplicate_set": "family"}


class Index(Record):
    format_version: int
    card: Card
    recipe: Recipe
    calibration: Calibration
    quality: QualityLimits
    gradcam_scale: PositiveFloat | None


def _numbered(arrays: tuple[np.ndarray, ...]) -> bytes:
    return pack({f"{n:03}": array for n, array in enumerate(arrays)})


def _memory_arrays(memory: Memory) -> dict[str, np.ndarray]:
    columns = {STORED_NAMES.get(name, name): column for name, column in vars(memory.rows).items()}
    return columns | {name: getattr(memory, name) for name in REMEMBERED}


def _memory_from(arrays: dict[str, np.ndarray]) -> Memory:
    columns = {field.name: arrays[STORED_NAMES.get(field.name, field.name)] for field in fields(Rows)}
    return Memory(Rows(**columns), **{name: arrays[name] for name in REMEMBERED})


def save_model(model: Model | TissueModel, path: str | Path) -> None:
    """Write a model to one file. It holds no pixels, paths or case names.

    Parameters
    ----------
    model : Model or TissueModel
        Not a preview.
    path : str or Path
        By convention it ends in ``.lymphoma``. A file that is there is replaced, whole or not at all.

    Raises
    ------
    LymphomaError
        If the model is a preview, or the file cannot be written.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> nl.save_model(nl.load_model("mine.lymphoma"), "shared.lymphoma")
    >>> nl.load_model("shared.lymphoma").classes
    ('Follicle', 'Paracortex')
    """
    write_archive(Path(path), tissue_entries(model) if isinstance(model, TissueModel) else _entries(model))


def _classifier_entries(ensemble: Ensemble | BagModel) -> dict[str, bytes]:
    if isinstance(ensemble, BagModel):
        return {
            "bag/layers.safetensors": _numbered(ensemble.layers),
            "bag/gate.safetensors": _numbered(ensemble.gate),
        }
    entries = {f"classifiers/{n}.onnx": member.fitted.data for n, member in enumerate(ensemble.members)}
    return entries | ({"combiner.onnx": ensemble.combiner.fitted.data} if ensemble.combiner else {})


def _entries(model: Model) -> dict[str, bytes]:
    ensemble, explainer = model.head.ensemble, model.explainer
    if model.is_preview:
        raise LymphomaError("A preview cannot be saved; wait for the full model.")
    index = Index(
        format_version=FORMAT_VERSION,
        card=model.card,
        recipe=model.recipe.model_copy(update={"encoders": tuple(e.spec for e in model.extractor.encoders)}),
        calibration=model.head.calibration,
        quality=model.quality,
        gradcam_scale=explainer.scale if explainer else None,
    )
    entries = {
        INDEX: index.model_dump_json(indent=1).encode(),
        "projection.safetensors": pack(vars(ensemble.projection)),
        "memory.safetensors": pack(_memory_arrays(model.memory)),
    }
    for n, encoder in enumerate(model.extractor.encoders):
        entries[f"encoders/{n}.safetensors"] = encoder.weights
        entries[f"encoders/{n}.onnx"] = encoder.graph_for_file()
    entries |= _classifier_entries(ensemble)
    for n, distribution in enumerate(model.head.distributions):
        entries[f"territories/{n:03}.safetensors"] = pack(vars(distribution))
    if model.casebook:
        entries["casebook.safetensors"] = pack(vars(model.casebook))
    if explainer:
        entries["gradcam/twin.safetensors"] = _numbered(explainer.surrogate.layers)
        entries["gradcam/baselines.safetensors"] = _numbered(explainer.baselines)
    return entries


def _is_tissue_map(stored: dict[str, Any]) -> bool:
    return "kind" in stored["recipe"] and stored["recipe"]["kind"] == KIND


def _index_from(stored: dict[str, Any]) -> Index:
    if stored["format_version"] == 1:
        stored["card"] = migration.upgrade_card(stored["card"])
        stored["calibration"] = migration.upgrade_calibration(stored["calibration"])
    return Index.model_validate(stored)


def _read_model(archive: zipfile.ZipFile, index: Index) -> Model:
    recipe = index.recipe
    names = archive.namelist()
    count = len(index.card.classes)

    def arrays(name: str) -> dict[str, Any]:
        return read_arrays(archive, name)

    def numbered(name: str) -> tuple[np.ndarray, ...]:
        return tuple(array for _, array in sorted(arrays(name).items()))

    def classifier(name: str) -> Classifier:
        return Classifier(Graph(read_entry(archive, name)), np.arange(count), count)

    def encoder(number: int) -> Encoder:
        weights = read_entry(archive, f"encoders/{number}.safetensors")
        graph = read_entry(archive, f"encoders/{number}.onnx")
        return Encoder(recipe.encoders[number], recipe.tiling.size, weights, graph)

    encoders = tuple(encoder(n) for n in range(len(recipe.encoders)))
    projection = Projection(**arrays("projection.safetensors"))
    ensemble: Ensemble | BagModel
    if index.card.learner == "tiles":
        members = tuple(
            map_ahead(classifier, (f"classifiers/{n}.onnx" for n in range(len(recipe.classifiers))))
        )
        combiner = classifier("combiner.onnx") if "combiner.onnx" in names else None
        ensemble = Ensemble(projection, recipe.classifiers, members, combiner)
    else:
        ensemble = BagModel(projection, numbered("bag/layers.safetensors"), numbered("bag/gate.safetensors"))
    distributions = tuple(
        TrainingDistribution(**arrays(n)) for n in sorted(names) if n.startswith("territories/")
    )
    head = Head(ensemble, index.calibration, distributions)
    remembered = arrays("memory.safetensors")
    if index.format_version == 1:
        remembered = migration.upgrade_memory(remembered)
    memory = _memory_from(remembered)
    head.judge(memory.vectors[:1])  # Parts that do not fit together fail here, and not on a slide.
    explainer = None
    if index.gradcam_scale:
        surrogate = Mlp(numbered("gradcam/twin.safetensors"))
        explainer = Explainer(surrogate, numbered("gradcam/baselines.safetensors"), index.gradcam_scale)
    extractor = Extractor(recipe.preparation, encoders)
    casebook = Casebook(**arrays("casebook.safetensors")) if "casebook.safetensors" in names else None
    return Model(index.card, recipe, extractor, head, index.quality, memory, explainer, casebook)


@cache
def bundled_model() -> Model:
    with resources.as_file(resources.files("napari_lymphoma") / "weights" / f"default{SUFFIX}") as path:
        return load_diagnosis_model(path)


@overload
def load_model(source: Literal["default"] = "default") -> Model: ...
@overload
def load_model(source: str | Path) -> Model | TissueModel: ...
def load_model(source: str | Path = "default") -> Model | TissueModel:
    """Read a model. No code in the file is run.

    Parameters
    ----------
    source : str or Path, optional
        A model file, or ``default`` for the bundled one.

    Returns
    -------
    Model or TissueModel
        Whichever the file holds.

    Raises
    ------
    LymphomaError
        If the file is missing, damaged, a pickle, or from a newer version.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> nl.load_model("default").classes
    ('CLL', 'FL', 'MCL')
    """
    if source == "default":
        return bundled_model()
    with open_archive(Path(source)) as (archive, stored):
        if _is_tissue_map(stored):
            return read_tissue_model(archive, TissueIndex.model_validate(stored))
        return _read_model(archive, _index_from(stored))


def load_diagnosis_model(source: str | Path) -> Model:
    model = load_model(source)
    if isinstance(model, TissueModel):
        raise LymphomaError(f"{Path(source).name} is a tissue map; load it under Map tissue in Retrain.")
    return model


def load_tissue_model(source: str | Path) -> TissueModel:
    model = load_model(source)
    if isinstance(model, Model):
        raise LymphomaError(f"{Path(source).name} is a model that diagnoses cases, and not a tissue map.")
    return model


def read_index(path: Path) -> Index:
    """Its card and calibration, without the wait for its weights."""
    with open_archive(path) as (_, stored):
        return _index_from(stored)
