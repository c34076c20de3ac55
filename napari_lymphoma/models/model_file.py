"""The model file: a zip of JSON, safetensors and ONNX. Loading one runs no code."""

import json
import zipfile
import zlib
from dataclasses import fields
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from onnxruntime.capi import onnxruntime_pybind11_state as onnx_errors
from pydantic import PositiveFloat, ValidationError

from napari_lymphoma.base.errors import LymphomaError, first_problem
from napari_lymphoma.base.files import check_version, replacing
from napari_lymphoma.base.schema import Record
from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.features.extractor import Extractor
from napari_lymphoma.features.graphs import Graph
from napari_lymphoma.features.quality import QualityLimits
from napari_lymphoma.models import migration
from napari_lymphoma.models.calibration import Calibration
from napari_lymphoma.models.card import Card
from napari_lymphoma.models.classifiers import Classifier
from napari_lymphoma.models.ensemble import Ensemble
from napari_lymphoma.models.explainer import Explainer
from napari_lymphoma.models.familiarity import TrainingDistribution
from napari_lymphoma.models.memory import Memory, Rows
from napari_lymphoma.models.mlp import Mlp
from napari_lymphoma.models.model import Head, Model
from napari_lymphoma.models.projection import Projection
from napari_lymphoma.models.recipe import Recipe

FORMAT_VERSION = 2
SUFFIX = ".lymphoma"
MAX_BYTES = 2 << 30
MAX_INDEX_BYTES = 4 << 20
MAX_INFLATION = 50
REMEMBERED = ("vectors", "met", "fingerprints")
# Columns of `Rows` that have another name in the file.
STORED_NAMES = {"training_round": "cohort", "duplicate_set": "family"}
DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, RuntimeError,
    safetensors.SafetensorError, onnx_errors.Fail, onnx_errors.InvalidArgument,
    onnx_errors.InvalidGraph, onnx_errors.InvalidProtobuf, onnx_errors.NotImplemented,
)  # fmt: skip


class Index(Record):
    format_version: int
    card: Card
    recipe: Recipe
    calibration: Calibration
    quality: QualityLimits
    gradcam_scale: PositiveFloat | None


def _pack(arrays: dict[str, np.ndarray]) -> bytes:
    return safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in arrays.items()})


def _numbered(arrays: tuple[np.ndarray, ...]) -> bytes:
    return _pack({f"{n:03}": array for n, array in enumerate(arrays)})


def _memory_arrays(memory: Memory) -> dict[str, np.ndarray]:
    columns = {STORED_NAMES.get(name, name): column for name, column in vars(memory.rows).items()}
    return columns | {name: getattr(memory, name) for name in REMEMBERED}


def _memory_from(arrays: dict[str, np.ndarray]) -> Memory:
    columns = {field.name: arrays[STORED_NAMES.get(field.name, field.name)] for field in fields(Rows)}
    return Memory(Rows(**columns), **{name: arrays[name] for name in REMEMBERED})


def save_model(model: Model, path: str | Path) -> None:
    """Write a model to one file. It holds no pixels, paths or case names.

    Parameters
    ----------
    model : Model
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
        "model.json": index.model_dump_json(indent=1).encode(),
        "projection.safetensors": _pack(vars(ensemble.projection)),
        "memory.safetensors": _pack(_memory_arrays(model.memory)),
    }
    for n, encoder in enumerate(model.extractor.encoders):
        entries[f"encoders/{n}.safetensors"] = encoder.weights
        entries[f"encoders/{n}.onnx"] = encoder.graph_for_file()
    entries |= {f"classifiers/{n}.onnx": member.fitted.data for n, member in enumerate(ensemble.members)}
    for n, distribution in enumerate(model.head.distributions):
        entries[f"territories/{n:03}.safetensors"] = _pack(vars(distribution))
    if ensemble.combiner:
        entries["combiner.onnx"] = ensemble.combiner.fitted.data
    if explainer:
        entries["gradcam/twin.safetensors"] = _numbered(explainer.surrogate.layers)
        entries["gradcam/baselines.safetensors"] = _numbered(explainer.baselines)
    with replacing(Path(path)) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, data in entries.items():
            # Weights do not compress, and trying is slow; trees shrink tenfold.
            method = zipfile.ZIP_STORED if name.startswith("encoders/") else zipfile.ZIP_DEFLATED
            archive.writestr(name, data, method)


def _read_index(archive: zipfile.ZipFile, path: Path) -> Index:
    unpacked = sum(entry.file_size for entry in archive.infolist())
    allowed = min(MAX_BYTES, (64 << 20) + MAX_INFLATION * path.stat().st_size)
    if unpacked > allowed or archive.getinfo("model.json").file_size > MAX_INDEX_BYTES:
        raise LymphomaError(f"{path.name} unpacks to {unpacked >> 20} MB, past the limit for a model.")
    stored = json.loads(_read(archive, "model.json"))
    check_version(stored["format_version"], FORMAT_VERSION, path.name)
    if stored["format_version"] == 1:
        stored["card"] = migration.upgrade_card(stored["card"])
        stored["calibration"] = migration.upgrade_calibration(stored["calibration"])
    return Index.model_validate(stored)


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as entry:  # The size is given so that a false one cannot fill memory.
        return entry.read(archive.getinfo(name).file_size + 1)


def _read_model(archive: zipfile.ZipFile, index: Index) -> Model:
    recipe = index.recipe
    names = archive.namelist()
    count = len(index.card.classes)

    def arrays(name: str) -> dict[str, Any]:
        return safetensors.numpy.load(_read(archive, name))

    def numbered(name: str) -> tuple[np.ndarray, ...]:
        return tuple(array for _, array in sorted(arrays(name).items()))

    def classifier(name: str) -> Classifier:
        return Classifier(Graph(_read(archive, name)), np.arange(count), count)

    def encoder(number: int) -> Encoder:
        weights = _read(archive, f"encoders/{number}.safetensors")
        graph = _read(archive, f"encoders/{number}.onnx")
        return Encoder(recipe.encoders[number], recipe.tiling.size, weights, graph)

    encoders = tuple(encoder(n) for n in range(len(recipe.encoders)))
    ensemble = Ensemble(
        Projection(**arrays("projection.safetensors")),
        recipe.classifiers,
        tuple(classifier(f"classifiers/{n}.onnx") for n in range(len(recipe.classifiers))),
        classifier("combiner.onnx") if "combiner.onnx" in names else None,
    )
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
    return Model(index.card, recipe, extractor, head, index.quality, memory, explainer)


def _open(path: Path, whole: bool) -> Any:
    try:
        with path.open("rb") as file:
            if file.read(1) == b"\x80":
                raise LymphomaError(f"{path.name} is a pickle, which could run code, so it is not opened.")
            with zipfile.ZipFile(file) as archive:
                index = _read_index(archive, path)
                return _read_model(archive, index) if whole else index.card
    except OSError as error:
        raise LymphomaError(f"Cannot open the model {path.name}: {error.strerror or error}.") from error
    except DAMAGE as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else str(error).partition("\n")[0]
        raise LymphomaError(
            f"{path.name} is damaged, or is not a napari-lymphoma model ({cause})."
        ) from error


@cache
def _bundled() -> Model:
    with resources.as_file(resources.files("napari_lymphoma") / "weights" / f"default{SUFFIX}") as path:
        return load_model(path)


def load_model(source: str | Path = "default") -> Model:
    """Read a model. No code in the file is run.

    Parameters
    ----------
    source : str or Path, optional
        A model file, or ``default`` for the bundled one.

    Returns
    -------
    Model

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
    model: Model = _bundled() if source == "default" else _open(Path(source), whole=True)
    return model


def read_card(path: Path) -> Card:
    card: Card = _open(path, whole=False)
    return card
