"""Drawn tissue for tests. It is textured, so that a misplaced pixel shows."""

import numpy as np
import tifffile
from PIL import Image

from napari_lymphoma.models.recipe import ClassifierSpec
from napari_lymphoma.slides.synthetic import COMPARTMENTS, draw_cells

LINEAR = (ClassifierSpec(kind="logistic"),)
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
