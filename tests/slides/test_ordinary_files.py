"""Slides and folders as laboratories have them."""

import json
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openslide
import pydicom
import pytest
import tifffile
from helpers import difference, write_tiff
from PIL import ExifTags, Image, ImageOps

import napari_lymphoma as nl
from napari_lymphoma.reports.result_folder import write_result
from napari_lymphoma.slides.opening import find_slides
from napari_lymphoma.slides.source import Box

APERIO = {"description": "Aperio Image\n|AppMag = 40", "metadata": None}


def found_in(folder):
    return [path.relative_to(folder).as_posix() for path in find_slides(folder)]


@pytest.mark.parametrize("compression", ["jpeg", "zlib", 33005])
def test_an_aperio_z_stack_is_refused_whatever_its_compression(tmp_path, field, bundled, compression):
    pixels = field[:256, :256]
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        tiff.write(pixels, tile=(256, 256), compression=compression, **APERIO)
        tiff.write(pixels[::4, ::4], **APERIO)
        tiff.write(pixels[::-1], tile=(256, 256), compression=compression, **APERIO)
    with nl.open_slide(tmp_path / "a.svs") as slide:
        first_plane = tifffile.imread(tmp_path / "a.svs", key=0)
        assert difference(slide.read(Box(0, 0, 256, 256)).pixels, first_plane) == 0
        with pytest.raises(nl.LymphomaError, match="a.svs is a z-stack"):
            nl.analyse(slide, bundled)


def turned(pixels, orientation):
    image = Image.fromarray(pixels)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_slide_keeps_its_levels_and_metadata(tmp_path, field, orientation):
    stored = field[:320]
    options = {"tile": (128, 128), "extratags": [(274, "H", 1, orientation, True)], **APERIO}
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        tiff.write(stored, **options)
        tiff.write(stored[::8, ::8], **APERIO)
        tiff.write(stored[::2, ::2], **options)
    with nl.open_slide(tmp_path / "a.svs") as slide:
        assert (slide.scale.x, slide.scale.source, slide.is_camera_image) == (0.25, "objective", False)
        fine, coarse = (slide.read(Box(20, 60, 200, 100), size).pixels for size in [(200, 100), (100, 50)])
    assert difference(fine, turned(stored, orientation)[60:160, 20:220]) == 0
    assert difference(coarse, turned(stored[::2, ::2], orientation)[30:80, 10:110]) == 0


@pytest.mark.parametrize(("orientation", "mpp"), [(3, (0.5, 0.25)), (6, (0.25, 0.5))])
def test_a_quarter_turn_swaps_the_pixel_sizes(tmp_path, field, orientation, mpp):
    tags = {"resolution": (2e4, 4e4), "extratags": [(274, "H", 1, orientation, True)]}
    with nl.open_slide(write_tiff(tmp_path / "a.tif", field, **tags)) as slide:
        assert slide.description.mpp == mpp


def test_threads_read_sound_tiles_from_a_slow_disk(tmp_path, field, monkeypatch):
    path = write_tiff(tmp_path / "a.tif", field, compression="jpeg", tile=(64, 64))
    read = tifffile.FileHandle.read

    def read_slowly(*given):
        time.sleep(0.001)
        return read(*given)

    boxes = [Box(x, 0, 64, 64) for x in range(0, 448, 64)]
    for _ in range(10):
        with nl.open_slide(path) as slide, monkeypatch.context() as patch, ThreadPoolExecutor(7) as pool:
            patch.setattr(tifffile.FileHandle, "read", read_slowly)
            assert [tile.damaged for tile in pool.map(slide.read, boxes)] == [False] * 7


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode in file names")
def test_a_latin_1_file_name(tmp_path, field, bundled):
    path = write_tiff(tmp_path / os.fsdecode(b"M\xfcller.tif"), field[:224, :224])
    out = tmp_path / path.stem
    with nl.open_slide(path) as slide:
        write_result(slide, bundled, nl.analyse(slide, bundled), out, report=True)
    nl.open_project(tmp_path / "project", create=True).add([path])
    project = nl.open_project(tmp_path / "project")
    (entry,) = project.slides()
    assert json.loads((out / "summary.json").read_text("utf-8"))["slide"] == entry.name == "M\ufffdller.tif"
    assert "M\ufffdller.tif" in (out / "report.html").read_text("utf-8")
    assert project.locate(entry).samefile(path)
    path.write_bytes(b"")
    with pytest.raises(nl.LymphomaError, match="Cannot open M\ufffdller.tif"):
        nl.open_slide(path)


def test_only_our_own_images_are_passed_over(tmp_path, field, bundled):
    with nl.open_slide(write_tiff(tmp_path / "slide.tif", field[:224, :224])) as slide:
        write_result(slide, bundled, nl.analyse(slide, bundled), tmp_path)
    for folder, table in [("unfinished", (tmp_path / "tiles.csv").read_text()), ("theirs", "room,tiles\n")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "tiles.csv").write_text(table)
        shutil.copy(tmp_path / "overview.png", tmp_path / folder)
    assert found_in(tmp_path) == ["slide.tif", "theirs/overview.png"]


def test_qptiff(tmp_path, field):
    options = {"software": "PerkinElmer-QPI", "metadata": None, "resolutionunit": "CENTIMETER"}
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as tiff:
        tiff.write(field, tile=(128, 128), resolution=(2e4, 2e4), **options)
        tiff.write(field[::8, ::8], **options)
        tiff.write(field[::2, ::2], tile=(128, 128), **options)
        tiff.write(field[:100], **options)
    (path,) = find_slides(tmp_path)
    with nl.open_slide(path) as slide:
        about = slide.description
    assert (about.sizes, about.mpp, about.problem) == (((448, 448), (224, 224)), (0.5, 0.5), None)


def test_a_dicom_folder_is_listed_from_each_files_own_header(tmp_path, monkeypatch):
    for name in ("a0", "a1", "b0", "b1", "b2"):
        header = pydicom.Dataset()
        header.SOPClassUID = pydicom.uid.VLWholeSlideMicroscopyImageStorage
        header.SOPInstanceUID = pydicom.uid.generate_uid()
        header.SeriesInstanceUID = pydicom.uid.generate_uid(entropy_srcs=[name[0]])
        header.save_as(tmp_path / f"{name}.dcm", implicit_vr=True, enforce_file_format=True)
    (tmp_path / "c.dcm").write_bytes(b"not DICOM")
    (tmp_path / "d.dcm").write_bytes((tmp_path / "a0.dcm").read_bytes()[:150])
    monkeypatch.delattr(openslide, "OpenSlide")  # Each time, it reads every file in the folder.
    assert found_in(tmp_path) == ["a0.dcm", "b0.dcm", "c.dcm", "d.dcm"]
