"""Which feature file goes with which slide: the one that has its name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import is_clutter, natural_order, readable
from napari_lymphoma.slides import feature_file
from napari_lymphoma.slides.feature_file import FeatureFile, is_feature_file, read_feature_file
from napari_lymphoma.slides.opening import SUFFIXES, find_slides, open_slide
from napari_lymphoma.slides.slide import Slide

# Where TRIDENT and CLAM keep small pictures that are named as the slides are.
BY_PRODUCTS = {"thumbnails", "contours", "visualization", "masks", "stitches"}
PICTURES = (".png", ".jpg", ".jpeg", ".bmp")


class SlideFiles(NamedTuple):
    slide: Path
    """The feature file itself, if there are no pixels."""
    features: Path | None = None

    def open(self, mpp: float | None = None) -> Slide:
        return replace(open_slide(self.slide, mpp), features=self.features)


def _names(path: Path) -> set[str]:
    """`a.ome.tif` may have given `a.ome.h5`, `a.h5` or `a.ome.tif.h5`."""
    return {path.name, path.stem, path.stem.removesuffix(".ome")}


def fits(features: FeatureFile, slide: Slide) -> bool:
    return features.corners is None or bool((features.corners < slide.size).all())


def _is_preview(path: Path, features: Path) -> bool:
    """A picture that is too small for the tiles is a thumbnail, and not their slide."""
    with suppress(LymphomaError):
        if path.suffix.lower() in PICTURES:
            with open_slide(path) as picture:
                return not fits(read_feature_file(features), picture)
    return False


def _slide_beside(features: Path) -> Path | None:
    ends = (*SUFFIXES, *map(str.upper, SUFFIXES), ".ome.tif", ".ome.tiff", "")
    found = (features.with_name(features.stem + end) for end in ends)
    slides = (path for path in found if path.suffix.lower() in SUFFIXES and path.is_file())
    return next((path for path in slides if not _is_preview(path, features)), None)


def features_of(slide: Slide) -> Path | None:
    """The feature file that it was paired with, or else one that lies beside it."""
    if slide.features or slide.path is None:
        return slide.features
    names = (name + end for name in sorted(_names(slide.path)) for end in feature_file.SUFFIXES)
    return next((path for path in map(slide.path.with_name, names) if path.is_file()), None)


def pair_up(paths: Iterable[Path]) -> list[SlideFiles]:
    """Slides and feature files -> each slide once, in order.

    A feature file goes with the slide beside it, or else with the only one of that name among `paths`.
    """
    paths = list(paths)
    named = defaultdict(list)
    for path in (path for path in paths if not is_feature_file(path)):
        for name in _names(path):
            named[name].append(path)
    pairs, taken = {}, set()
    for path in filter(is_feature_file, paths):
        namesakes = named[path.stem]
        slide = _slide_beside(path)
        if slide is None and len(namesakes) == 1 and not _is_preview(namesakes[0], path):
            slide = namesakes[0]
        pairs[path] = SlideFiles(slide or path, path)
        taken |= {slide, *(each for each in namesakes if _is_preview(each, path))}
    return [pairs.get(path, SlideFiles(path)) for path in paths if path not in taken]


def _feature_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=natural_order):
        if path.is_dir() and not is_clutter(path):
            yield from _feature_files(path)
        elif is_feature_file(path) and not (is_clutter(path) or feature_file.has_only_coords(path)):
            yield path


def find_slides_and_features(folder: Path) -> list[Path]:
    """As `find_slides`, and then the feature files under the folder."""
    features = list(_feature_files(folder))
    slides = (path for path in find_slides(folder) if not (features and path.parent.name in BY_PRODUCTS))
    return [*slides, *features]


def slides_under(folder: Path) -> dict[str, SlideFiles]:
    """By their paths from it."""
    found: dict[str, SlideFiles] = {}
    for files in pair_up(find_slides_and_features(folder)):
        if (other := found.setdefault(files.slide.relative_to(folder).as_posix(), files)) is not files:
            both = [str(each.features.relative_to(folder)) for each in (other, files) if each.features]
            problem = f"{files.slide.name} has two feature files, {' and '.join(both)}"
            raise LymphomaError(f"{readable(problem)}; keep one encoder's in this folder.")
    # TRIDENT writes a folder for each encoder.
    folders = {files.features.parent.name for files in found.values() if files.features}
    if len(encoders := sorted(name for name in folders if name.startswith("features_"))) > 1:
        problem = f"{folder.name} has the features of several encoders, in {' and '.join(encoders)}"
        raise LymphomaError(f"{readable(problem)}; give one of those folders, with the spreadsheet in it.")
    return found
