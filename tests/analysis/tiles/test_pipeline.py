import subprocess
import sys

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from helpers import damage_tile, patchwork, write_tiff
from mosaic import write_mosaic
from PIL import Image
from scipy.spatial.distance import cdist

import napari_lymphoma as nl
from napari_lymphoma.base.errors import CancelledError
from napari_lymphoma.slides.grid import merged, polygons
from napari_lymphoma.slides.source import Box
from napari_lymphoma.slides.tiff_source import TiffSource


def analysed(path, model, mpp=None, **options):
    with nl.open_slide(path, mpp) as slide:
        return nl.analyse(slide, model, **options)


def test_glass_has_no_rows(drawn_model):
    result = nl.analyse(nl.Slide.from_array(patchwork("F..", "..P")), drawn_model)
    assert result.boxes.tolist() == [[0, 0, 224, 224], [448, 224, 224, 224]]
    assert (result.leading.tolist(), result.about.scale.source) == ([0, 1], "assumed")


def test_the_same_tissue_at_twice_the_resolution(bundled, real, tmp_path):
    pixels = cv2.imread(str(real / "nia/FL/sj-05-1881-R1_001.jpg"))[..., ::-1]
    pixels = pixels[:448, :672]
    original = analysed(write_tiff(tmp_path / "a.tif", pixels), bundled)
    doubled, resampled = (
        analysed(
            write_tiff(tmp_path / f"{n}.tif", cv2.resize(pixels, (1344, 896), interpolation=n), 0.25), bundled
        )
        for n in (cv2.INTER_NEAREST, cv2.INTER_LANCZOS4)
    )
    assert doubled.boxes.tolist() == resampled.boxes.tolist() == (original.boxes * 2).tolist()
    assert doubled.probabilities == pytest.approx(original.probabilities, abs=1e-6)
    nearest = cdist(resampled.embedding, original.embedding).argmin(1)
    assert nearest.tolist() == list(range(6))


def test_what_is_in_view_comes_first_and_cancelling_stops(drawn_model):
    updates = []

    def stop(step):
        if step.stage == "Analysing":
            raise CancelledError

    with pytest.raises(CancelledError):
        slide = nl.Slide.from_array(patchwork(*["P" * 9] * 5))
        nl.analyse(
            slide, drawn_model, focus=lambda: Box(1900, 1000, 50, 50), on_update=updates.append, progress=stop
        )
    assert updates[0].row_at(1900, 1000) is not None
    assert updates[0].headline.startswith("Part of the slide only")


def test_one_undecodable_tile(drawn_model, tmp_path):
    path = write_tiff(tmp_path / "a.tif", patchwork("PPP", "PPP"), tile=(224, 224), compression="zlib")
    damage_tile(path, 4)
    with nl.open_slide(path) as slide:
        result = nl.analyse(slide, drawn_model)
    assert (len(result), result.fault_counts()) == (6, {"unreadable": 1})
    assert result.overruling(slice(None)).fault_counts() == {"unreadable": 1}


def test_a_huge_slide_is_never_read_whole(drawn_model, tmp_path, monkeypatch):
    Image.fromarray(patchwork(*["PPPP"] * 4)).save(tmp_path / "field.png")
    layout = np.full((131, 131), -1)
    layout[-1, -1] = 0
    path = write_mosaic(tmp_path / "huge.tif", [tmp_path / "field.png"], layout, steps=(1, 32))
    decoded, decode = [], TiffSource._decode
    monkeypatch.setattr(TiffSource, "_decode", lambda *given: decoded.append(given[1:]) or decode(*given))
    result = analysed(path, drawn_model)
    assert result.row_at(100_300, 100_300) is not None
    stored = [divmod(index, 131 * 3)[::-1] for level, index in decoded if level == 0]
    full_size = polygons(np.array([[256 * x, 256 * y, 256, 256] for x, y in stored]))
    analysed_area = merged(result.about.grid.windows(result.boxes))
    assert shapely.intersects(full_size, analysed_area).all()
    assert shapely.union_all(full_size).covers(analysed_area)


def test_what_cannot_be_analysed_says_why(drawn_model, field, tmp_path):
    tifffile.imwrite(tmp_path / "z.ome.tif", np.stack([field] * 2), metadata={"axes": "ZYXS"})
    tifffile.imwrite(tmp_path / "t.ome.tif", np.stack([field] * 2), metadata={"axes": "TYXS"})
    for path, cause in [
        (tmp_path / "z.ome.tif", "z-stack"),
        (tmp_path / "t.ome.tif", "time series"),
        (write_tiff(tmp_path / "grey.tif", field[..., 0], photometric="minisblack"), "grey"),
        (write_tiff(tmp_path / "grey-rgb.tif", field[..., [0, 0, 0]]), "grey"),
        (write_tiff(tmp_path / "dapi.tif", (255 - field) * np.uint8([0, 0, 1])), "fluorescence"),
        (write_tiff(tmp_path / "glass.tif", patchwork("..")), "No tissue"),
        (
            write_tiff(tmp_path / "coarse.tif", field, 4),
            "at 4 µm/px, far too coarse for a model that needs 0.5",
        ),
    ]:
        with pytest.raises(nl.LymphomaError, match=cause) as raised:
            analysed(path, drawn_model)
        assert path.name in str(raised.value)
    with pytest.raises(nl.LymphomaError, match="No tissue was found in that part"):
        nl.analyse(nl.Slide.from_array(field), drawn_model, region=shapely.box(900, 900, 999, 999))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("tcga-jpeg2000-no-mpp.svs", "does not say how large"),
        ("dicom-camelyon/overview.dcm", "28.97 µm/px, far too coarse"),
        ("fluorescence (560).ndpi", "fluorescence"),
        ("imagej-rgb.tif", "smaller than one tile"),
        ("imagej-gray16.tif", "grey"),
        ("openslide-refuses.czi", "Zeiss CZI"),
    ],
)
def test_real_files_that_get_no_subtype(bundled, real, name, cause):
    with pytest.raises(nl.LymphomaError, match=cause):
        analysed(real / "slides" / name, bundled)


def test_the_bundled_model_needs_neither_torch_nor_qt_on_a_cpu(field, tmp_path):
    path = write_tiff(tmp_path / "a.tif", field)
    code = (
        "import sys, napari_lymphoma as nl; nl.predict(sys.argv[1:2], sys.argv[2], device='cpu');"
        "print([name for name in ('torch', 'napari', 'qtpy') if name in sys.modules])"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, path, tmp_path / "out"], text=True).strip()
        == "[]"
    )
    assert (tmp_path / "out/a.tif/summary.json").exists()
