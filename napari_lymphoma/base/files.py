"""Where the product keeps its files, and how it writes them without ever leaving half of one."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from napari_lymphoma.base.errors import LymphomaError

APP = "napari-lymphoma"


def _folder(kind: str, default: Path) -> Path:
    home = os.environ.get("NAPARI_LYMPHOMA_HOME")
    return Path(home, kind) if home else default


def data_folder() -> Path:
    """Labels and models: never deleted by the product."""
    return _folder("data", platformdirs.user_data_path(APP, appauthor=False) / "data")


def cache_folder() -> Path:
    return _folder("cache", platformdirs.user_cache_path(APP, appauthor=False))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only once it is wholly on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise LymphomaError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        # A path that is not UTF-8 holds surrogates. Escaped so, they survive a trip through JSON.
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def read_text(path: Path, limit: int) -> str:
    try:
        if path.stat().st_size > limit:
            raise LymphomaError(f"{path.name} is larger than the limit of {limit >> 20} MB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise LymphomaError(f"{path.name} is not UTF-8 text; save it as UTF-8.") from error
    except OSError as error:
        raise LymphomaError(f"Cannot read {path}: {error.strerror}.") from error


def check_version(found: object, known: int, name: str) -> None:
    if not isinstance(found, int):
        raise LymphomaError(f"{name} has no format version, so napari-lymphoma did not write it.")
    if found > known:
        raise LymphomaError(f"{name} is in format {found}, from a newer napari-lymphoma; upgrade to open it.")


def is_clutter(path: Path) -> bool:
    """Files and folders that operating systems leave among the user's own."""
    return path.name.startswith(".") or path.name.lower() in {"thumbs.db", "__macosx"}


def natural_order(path: Path) -> list[str]:
    """A sort key that puts tile_2 before tile_10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]


def readable(text: str) -> str:
    """Text that any file, figure or terminal takes, though it holds a file name that is not UTF-8."""
    return re.sub("[\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text)


def safe_name(text: str) -> str:
    """Text as one file name on any system."""
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", text).strip(". ") or "_"
