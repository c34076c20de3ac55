"""Drawn tissue for tests. It is textured, so that a misplaced pixel shows."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
import tifffile
from PIL import Image

import napari_lymphoma as nl
from napari_lymphoma.formats.geojson import annotation_features, write_geojson
from napari_lymphoma.models.recipe import ClassifierSpec
from napari_lymphoma.slides.synthetic import COMPARTMENTS, draw_cells

FIXTURES = Path(__file__).parent / "fixtures"
LINEAR = (ClassifierSpec(kind="logistic"),)
QUICK_ATTENTION = {"folds": 3, "attention": {"steps": 120, "hidden": 16, "learning_rate": 0.01}}
TILE = 224
KINDS = {"F": "Follicle", "P": "Paracortex", "S": "Sinus"}


def texture(kind, width, height, seed=0):
    return draw_cells(COMPARTMENTS[kind], width, height, seed)


def write_cases(folder, count, kinds=("Follicle", "Paracortex"), size=448):
    rows = ["file,label,case"]
    for k, kind in enumerate(kinds):
        (folder / kind).mkdir(parents=True)
        for n in range(count):
            Image.fromarray(texture(kind, size, size, 100 * k + n)).save(folder / kind / f"secret-{n}.png")
            rows.append(f"{kind}/secret-{n}.png,{kind},patient-{k}-{n}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder


def patchwork(*rows, seed=0):
    """A letter for each tile: F, P or S, and a dot for glass."""
    width, height = len(rows[0]) * TILE, len(rows) * TILE
    letters = np.array([list(row) for row in rows]).repeat(TILE, 0).repeat(TILE, 1)
    pixels = np.full((height, width, 3), 243, np.uint8)
    for letter in set("".join(rows)) - {"."}:
        pixels[letters == letter] = texture(KINDS[letter], width, height, 1000 + seed)[letters == letter]
    return pixels


def stroke(name, column, row, columns=1.0, rows=1.0, inset=40):
    """A rectangle well inside some tiles of a patchwork."""
    box = shapely.box(column * TILE, row * TILE, (column + columns) * TILE, (row + rows) * TILE)
    return nl.Annotation(box.buffer(-inset, join_style="mitre"), name)


TWO = ("FFFFPPPP", "FFFFPPPP")
TWO_STROKES = tuple(stroke(KINDS[TWO[0][column]], column, column % 2) for column in (0, 3, 4, 7))


def write_strokes(path, strokes):
    write_geojson(path, annotation_features(strokes, (0, 0)))
    return path


def write_tiff(path, pixels, mpp=0.5, **options):
    scale = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
    tifffile.imwrite(path, pixels, **{"tile": (256, 256), "photometric": "rgb", **scale, **options})
    return path


def write_scn(path, pixels, offset):
    """A Leica slide at 0.5 µm/px, whose scanned area starts at `offset` on a larger canvas."""
    height, width = pixels.shape[:2]
    xml = f"""<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
    <collection sizeX="{(width + 2 * offset[0]) * 500}" sizeY="{(height + 2 * offset[1]) * 500}">
    <barcode>U0VDUkVU</barcode>
    <image><pixels sizeX="{width}" sizeY="{height}">
    <dimension sizeX="{width}" sizeY="{height}" r="0" ifd="0"/></pixels>
    <view sizeX="{width * 500}" sizeY="{height * 500}"
    offsetX="{offset[0] * 500}" offsetY="{offset[1] * 500}"/>
    <scanSettings><objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>
    <illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings>
    </image></collection></scn>"""
    return write_tiff(path, pixels, description=xml, metadata=None)


def damage_tile(path, index):
    with tifffile.TiffFile(path) as tiff:
        offset, count = tiff.pages[0].dataoffsets[index], tiff.pages[0].databytecounts[index]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\x07" * count)


def difference(one, other):
    return np.abs(one.astype(float) - other).mean()


@dataclass(frozen=True)
class ReleasedStore:
    """Where `released_store` put things."""

    data: Path
    labelled: Path
    analysed: Path
    case_only: Path
    unticked: Path
    archive: Path
    model: Path


def released_store(home):
    """Put a data folder that 0.1.0 wrote at `home/data`, and its drawn slides at `home/slides`.

    Given the `home` fixture, it is the folder that the product finds. Only the stored paths are changed.

    Classes, in order: CLL #e69f00, FL #56b4e9, MCL #009e73, Paracortex #f0e442, Sinus #d55e00,
    Necrosis #123456.

    `model` is the only one in the history, and the current one. It is `model-v1.lymphoma`: named
    "fixture", identity b8b44bf4683546929a4653580ccbfc6a, Paracortex and Sinus, 64 px tiles at 0.5 µm/px.

    `labelled` is 640 x 320, Paracortex on the left and Sinus on the right. It has case "patient-1" and
    0.4 µm/px. `training.json` does not mention it, which in 0.1.0 meant ticked.
    - Four annotations, in order: a Paracortex outline (area 34,500); a Necrosis outline named
      "with a hole" (11,400); an outline with no class (5,400); and painted Sinus tiles, as one `on_grid`
      MultiPolygon of three separate parts (25,600).
    - A painted tissue mask of 40 x 80 at step 8, in which everything from x = 560 on is erased.
    - A complete result by `model` under that mask and pixel size: 28 tiles of 80 px.

    `analysed` is 448 x 224. It has no `labels.json`, so no path is stored: only a complete result of
    2 tiles by 0.1.0's bundled model (7878fe25fac54cceb4bfb72197b8542b), which is no longer bundled.

    `case_only` is 224 x 224, and has only the case "patient-2".

    `unticked` is 224 x 224, with no case and one Sinus outline over all of it. It is unticked for training.

    `archive` is an added data folder, ticked: `Paracortex/` and `Sinus/`, with two 128 px images in each.
    """
    data, slides = home / "data", home.resolve() / "slides"
    shutil.copytree(FIXTURES / "store-v1/data", data, dirs_exist_ok=True)
    shutil.copytree(FIXTURES / "store-v1/slides", slides, dirs_exist_ok=True)
    model = data / "models" / json.loads((data / "models/current.json").read_text())["model"]
    shutil.copy(FIXTURES / "model-v1.lymphoma", model)
    files = [slides / f"{name}.jpg" for name in ("labelled", "analysed", "case-only", "unticked")]
    for stored in data.rglob("*.json"):
        text = stored.read_text()
        for path in (*files, slides / "archive"):
            text = text.replace(f"/slides/{path.name}", json.dumps(str(path))[1:-1])
        stored.write_text(text)
    return ReleasedStore(data, *files, slides / "archive", model)


def local_cluster(**options):
    """A Dask cluster that listens on this machine alone."""
    import distributed

    return distributed.LocalCluster(
        host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False}, **options
    )
