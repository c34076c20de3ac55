"""A project's alignments: a file for each pair of slides, which serves in both directions."""

from pathlib import Path

from napari_lymphoma.analysis.alignment.alignment import Alignment
from napari_lymphoma.formats.alignment_file import load_alignment, save_alignment


class Alignments:
    """Slides are given by identity, which is of their pixels, so an alignment never goes out of date."""

    def __init__(self, project: Path) -> None:
        self._folder = project / "alignments"

    def _path(self, one: str, other: str) -> Path:
        return self._folder / f"{'+'.join(sorted([one, other]))}.json"

    def read(self, fixed: str, moving: str) -> Alignment | None:
        if not (path := self._path(fixed, moving)).exists():
            return None
        return load_alignment(path) if fixed < moving else load_alignment(path).inverse()

    def keep(self, fixed: str, moving: str, alignment: Alignment) -> None:
        """A failure is not kept, since a corrected pixel size may mend it; unless it has her points."""
        if alignment.aligned or len(alignment.pairs):
            save_alignment(alignment if fixed < moving else alignment.inverse(), self._path(fixed, moving))
        else:
            self._path(fixed, moving).unlink(missing_ok=True)

    def forget(self, identity: str) -> None:
        for path in self._folder.glob("*.json"):
            if identity in path.stem.split("+"):
                path.unlink()
