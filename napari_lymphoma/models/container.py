"""What every model file is: a zip of JSON, safetensors and ONNX. Reading one runs no code."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from onnxruntime.capi import onnxruntime_pybind11_state as onnx_errors
from pydantic import ValidationError

from napari_lymphoma.base.errors import LymphomaError, first_problem
from napari_lymphoma.base.files import check_version, replacing

FORMAT_VERSION = 2
INDEX = "model.json"
MAX_BYTES = 2 << 30
MAX_INDEX_BYTES = 4 << 20
MAX_INFLATION = 50
DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, RuntimeError,
    safetensors.SafetensorError, onnx_errors.Fail, onnx_errors.InvalidArgument,
    onnx_errors.InvalidGraph, onnx_errors.InvalidProtobuf, onnx_errors.NotImplemented,
)  # fmt: skip


def pack(arrays: dict[str, np.ndarray]) -> bytes:
    return safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in arrays.items()})


def write_archive(path: Path, entries: dict[str, bytes]) -> None:
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, data in entries.items():
            # Weights do not compress, and trying is slow; trees shrink tenfold.
            method = zipfile.ZIP_STORED if name.startswith("encoders/") else zipfile.ZIP_DEFLATED
            archive.writestr(name, data, method)


def read_entry(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as entry:  # The size is given so that a false one cannot fill memory.
        return entry.read(archive.getinfo(name).file_size + 1)


def read_arrays(archive: zipfile.ZipFile, name: str) -> dict[str, Any]:
    return safetensors.numpy.load(read_entry(archive, name))


def _read_index(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    unpacked = sum(entry.file_size for entry in archive.infolist())
    allowed = min(MAX_BYTES, (64 << 20) + MAX_INFLATION * path.stat().st_size)
    if unpacked > allowed or archive.getinfo(INDEX).file_size > MAX_INDEX_BYTES:
        raise LymphomaError(f"{path.name} unpacks to {unpacked >> 20} MB, past the limit for a model.")
    stored = json.loads(read_entry(archive, INDEX))
    check_version(stored["format_version"], FORMAT_VERSION, path.name)
    return dict(stored)


@contextmanager
def open_archive(path: Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    """Yield it with its index. Whatever goes wrong within the block is put down to the file."""
    try:
        with path.open("rb") as file:
            if file.read(1) == b"\x80":
                raise LymphomaError(f"{path.name} is a pickle, which could run code, so it is not opened.")
            with zipfile.ZipFile(file) as archive:
                yield archive, _read_index(archive, path)
    except OSError as error:
        raise LymphomaError(f"Cannot open the model {path.name}: {error.strerror or error}.") from error
    except DAMAGE as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else str(error).partition("\n")[0]
        raise LymphomaError(
            f"{path.name} is damaged, or is not a napari-lymphoma model ({cause})."
        ) from error
