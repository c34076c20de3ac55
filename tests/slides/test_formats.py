"""One field, saved in every way that people save it, reads as the same pixels."""

import struct

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import damage_tile, difference, texture, write_scn, write_tiff
from PIL import ExifTags, Image, ImageCms, ImageOps

from napari_lymphoma import LymphomaError, open_slide
from napari_lymphoma.slides.source import Box

# Y and Cb are each cut to a whole number; blue is Y + 1.772 Cb, and is rounded in its turn.
YCBCR_ROUNDING = 1 + 1.772 + 0.5


def pixels_of(path):
    with open_slide(path) as slide:
        assert slide.description.problem is None
        return slide.read(Box(0, 0, *slide.size)).pixels


def largest_difference(one, other):
    return np.abs(one.astype(float) - other).max()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tile": None},
        {"tile": None, "rowsperstrip": 13, "compression": "lzw"},
        {"bigtiff": True},
        {"byteorder": ">"},
        {"compression": "deflate", "predictor": True},
        {"compression": "zstd"},
        {"compression": "jpeg2000"},
    ],
)
def test_tiff_layouts(tmp_path, field, options):
    assert difference(pixels_of(write_tiff(tmp_path / "a.tif", field, **options)), field) == 0


@pytest.mark.parametrize("stored", ["ycbcr", "rgb"])
def test_jpeg_tiles_lose_only_what_jpeg_does(tmp_path, field, stored):
    options = {"compression": "jpeg", "compressionargs": {"outcolorspace": stored}}
    path = write_tiff(tmp_path / "a.tif", field, **options)
    assert difference(pixels_of(path), tifffile.imread(path)) == 0


@pytest.mark.parametrize("tile", [None, (128, 128)])
def test_planar(tmp_path, field, tile):
    path = write_tiff(tmp_path / "a.tif", field.transpose(2, 0, 1), planarconfig="separate", tile=tile)
    assert difference(pixels_of(path), field) == 0


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.PNG", "RGB"), ("a.Bmp", "RGB"), ("淋巴 [1] (é).JPG", "RGB"), ("a.png", "P"), ("a.TIF", "P"),
     ("a.tiff", "CMYK"), ("a.jpeg", "CMYK"), ("a.tif", "YCbCr"), ("a.png", "RGBA")],
)  # fmt: skip
def test_pillow_modes(tmp_path, field, name, mode):
    image = Image.fromarray(field)
    (image.quantize(256) if mode == "P" else image.convert(mode)).save(tmp_path / name)
    with Image.open(tmp_path / name) as saved:
        expected = np.asarray(saved.convert("RGB"))
    assert largest_difference(pixels_of(tmp_path / name), expected) <= 1  # Libraries round differently.


def test_ome_channels_follow_their_names(tmp_path, field):
    metadata = {"axes": "CYX", "Channel": {"Name": ["Blue", "Green", "Red"]}}
    tifffile.imwrite(
        tmp_path / "a.ome.tif", field.transpose(2, 0, 1)[::-1], photometric="minisblack", metadata=metadata
    )
    assert difference(pixels_of(tmp_path / "a.ome.tif"), field) == 0


@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_colour_has_one_scale_for_the_whole_image(tmp_path, field, white):
    dim_corner = field.copy()
    dim_corner[:256, :256] //= 8
    deep = (dim_corner * (white / 255)).round().astype(np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep))
    tiled, raw = (
        write_tiff(tmp_path / "a.tif", deep),
        write_tiff(tmp_path / "b.tif", deep, tile=None, byteorder=">"),
    )
    assert [difference(pixels_of(path), dim_corner) for path in (tiled, raw, tmp_path / "a.png")] == [0, 0, 0]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_rotation(tmp_path, field, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(field[:300]).save(tmp_path / "a.png", exif=exif)
    write_tiff(tmp_path / "a.tif", field[:300], extratags=[(274, "H", 1, orientation, True)])
    with Image.open(tmp_path / "a.png") as image:
        upright = np.asarray(ImageOps.exif_transpose(image))
    assert (
        difference(pixels_of(tmp_path / "a.png"), upright)
        == difference(pixels_of(tmp_path / "a.tif"), upright)
        == 0
    )


def test_icc_profile_is_applied(tmp_path, field):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    stored = np.ascontiguousarray(field[..., ::-1])
    Image.fromarray(stored).save(tmp_path / "a.png", icc_profile=swapped)
    write_tiff(tmp_path / "a.tif", stored, iccprofile=swapped)
    for name in ("a.png", "a.tif"):
        assert largest_difference(pixels_of(tmp_path / name), field) <= 1  # The conversion is rounded.


@pytest.mark.parametrize("kept", [slice(5, None), slice(200)], ids=["no header", "cut short"])
def test_a_damaged_icc_profile_is_ignored(tmp_path, field, kept):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()[kept]
    Image.fromarray(field).save(tmp_path / "a.png", icc_profile=profile)
    write_tiff(tmp_path / "a.tif", field, iccprofile=profile)
    write_tiff(tmp_path / "a.svs", field, iccprofile=profile, description="Aperio Image", metadata=None)
    assert [difference(pixels_of(tmp_path / name), field) for name in ("a.png", "a.tif", "a.svs")] == [0] * 3


@pytest.mark.parametrize(
    ("stored", "photometric", "options"),
    [
        ("YCbCr", "rgb", {"codecformat": "j2k", "mct": False}),
        ("YCbCr", "ycbcr", {"codecformat": "j2k", "mct": False}),
        ("YCbCr", "ycbcr", {"codecformat": "j2k"}),
        ("RGB", "rgb", {"codecformat": "j2k"}),
        ("RGB", "rgb", {"codecformat": "jp2", "mct": False}),
    ],
)
def test_colours_of_compression_33003(tmp_path, field, stored, photometric, options):
    pixels = field[:256, :256]
    tile = imagecodecs.jpeg2k_encode(np.asarray(Image.fromarray(pixels).convert(stored)), **options)
    layout = {"shape": pixels.shape, "dtype": np.uint8, "compression": 33003, "photometric": photometric}
    path = write_tiff(tmp_path / "a.tif", iter([tile]), **layout)
    assert largest_difference(pixels_of(path), pixels) <= (YCBCR_ROUNDING if stored == "YCbCr" else 0)


@pytest.mark.parametrize("photometric", ["rgb", "ycbcr"])
def test_subsampled_33003_is_not_converted_twice(tmp_path, photometric):
    # 16 x 16 px of RGB (200, 90, 160) as YCbCr 4:2:2, from opj_compress; imagecodecs cannot subsample.
    tile = bytes.fromhex(
        "ff4fff51002f000000000010000000100000000000000000000000100000001000000000000000000003070101070201"
        "070201ff52000c00000001000004040001ff5c00044040ff640005000178ff90000a0000000000310001ff93c0746014"
        "005caff47fc3e70c14005caf2e6fc7d41c14005cadd67736e00000000c2425ffd9"
    )
    layout = {"shape": (16, 16, 3), "dtype": np.uint8, "tile": (16, 16), "photometric": photometric}
    path = write_tiff(tmp_path / "a.tif", iter([tile]), compression=33003, **layout)
    assert largest_difference(pixels_of(path), (200, 90, 160)) <= YCBCR_ROUNDING


def test_transparent_and_missing_regions_are_glass(tmp_path, field):
    rgba = np.dstack([field, np.full(field.shape[:2], 255, np.uint8)])
    rgba[:256, 256:] = 0
    Image.fromarray(rgba).save(tmp_path / "a.png")
    write_tiff(tmp_path / "alpha.tif", rgba, extrasamples=["unassalpha"])
    tiles = iter([field[:256, :256], None, field[256:, :256], field[256:, 256:]])
    write_tiff(tmp_path / "sparse.tif", tiles, shape=field.shape, dtype=np.uint8, compression="zlib")
    for name in ("a.png", "alpha.tif", "sparse.tif"):
        pixels = pixels_of(tmp_path / name)
        assert (pixels[:256, 256:] == 255).all()
        assert difference(pixels[256:], field[256:]) == 0


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        *(({"resolution": (dpi, dpi), "resolutionunit": "INCH"}, None) for dpi in (72, 96, 300, 25.4)),
        ({"resolution": (50800, 101600), "resolutionunit": "INCH"}, (0.5, 0.25)),
        ({"resolution": (2000, 2000), "resolutionunit": "MILLIMETER"}, (0.5, 0.5)),
        ({"resolution": (2, 2), "imagej": True, "tile": None, "metadata": {"unit": "micron"}}, (0.5, 0.5)),
        (
            {
                "ome": True,
                "metadata": {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5},
            },
            (0.25, 0.5),
        ),
    ],
)
def test_pixel_size(tmp_path, field, options, expected):
    with open_slide(write_tiff(tmp_path / "a.tif", field, None, **options)) as slide:
        assert slide.description.mpp == (expected and pytest.approx(expected))


@pytest.mark.parametrize(
    ("size", "unit"),
    [(2540, "Å"), (2540, "\N{ANGSTROM SIGN}"), (254_000, "pm"), (2.54e8, "fm"), (2.54e-6, "dm"),
     (2.54e-13, "Mm"), (0.01, "thou"), (1.2e-4, "li"), (7.2e-4, "pt")],
)  # fmt: skip
def test_ome_length_units(tmp_path, field, size, unit):
    metadata = {"PhysicalSizeX": size, "PhysicalSizeXUnit": unit}
    with open_slide(write_tiff(tmp_path / "a.ome.tif", field, None, metadata=metadata)) as slide:
        assert slide.description.mpp == pytest.approx((0.254, 0.254))


def test_objective_power_stands_in_for_a_pixel_size(tmp_path, field):
    path = write_tiff(
        tmp_path / "a.svs", field, None, description="Aperio Image\n|AppMag = 40", metadata=None
    )
    with open_slide(path) as slide:
        assert (slide.scale.x, slide.scale.source) == (0.25, "objective")


@pytest.mark.parametrize(("step", "subifds"), [(3, 0), (4, 0), (4, 1), (2.5, 0)])
def test_levels_do_not_drift_and_a_label_is_no_level(tmp_path, step, subifds):
    pixels = texture("Follicle", 1803, 1203)
    width, height = int(1803 / step), int(1203 / step)
    small = cv2.resize(
        pixels[: round(height * step), : round(width * step)], (width, height), interpolation=cv2.INTER_AREA
    )
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(pixels, tile=(256, 256), subifds=subifds, metadata=None)
        tiff.write(small, tile=(256, 256), subfiletype=1, metadata=None)
        tiff.write(
            np.zeros((601, 901, 3), np.uint8), subfiletype=1, description="label 901x601", metadata=None
        )
    with open_slide(tmp_path / "a.tif") as slide:
        assert slide.description.sizes == ((1803, 1203), (width, height))
        left, top, side = (round(n / step) for n in (1500, 900, 240))
        corner = slide.read(Box(1500, 900, 240, 240), (side, side)).pixels
    assert difference(corner, small[top : top + side, left : left + side]) == 0


def test_bounds(tmp_path, field):
    with open_slide(write_scn(tmp_path / "a.scn", field, (300, 700))) as slide:
        assert slide.bounds == (300, 700, 448, 448)
        assert difference(slide.read(slide.bounds).pixels, field) == 0
        assert (slide.read(Box(0, 0, 200, 200)).pixels == 255).all()


@pytest.mark.parametrize("description", [None, "Aperio Image\n|MPP = 0.5"], ids=["tifffile", "openslide"])
def test_one_bad_tile_spoils_only_itself(tmp_path, field, description):
    path = write_tiff(tmp_path / "a.tif", field, compression="zlib", description=description, metadata=None)
    damage_tile(path, 3)
    with open_slide(path) as slide:
        assert slide.read(Box(300, 300, 100, 100)).damaged
        good = slide.read(Box(0, 0, 200, 200))
    assert not good.damaged
    assert difference(good.pixels, field[:200, :200]) == 0


def test_bad_files_get_one_sentence(tmp_path, field):
    whole = write_tiff(tmp_path / "whole.tif", field).read_bytes()
    jpeg = imagecodecs.jpeg8_encode(field)
    bitmap = b"BM" + struct.pack("<IIIIiiHH", 0, 0, 54, 40, 60_000, 60_000, 1, 24) + bytes(64)
    for name, content, cause in [
        ("empty.svs", b"", "empty"),
        ("text.png", b"not an image at all", "not a slide"),
        ("short.tif", whole[: len(whole) // 2], "cut short"),
        ("header.tif", whole[:8], "cut short"),
        ("short.jpg", jpeg[: len(jpeg) // 2], "cut short"),
        ("alone.mrxs", jpeg, "needs its folder 'alone'"),
        ("slide.vsi", b"whatever", "Olympus VSI.*convert it"),
        ("preview.vsi", whole, "Olympus VSI.*convert it"),
        ("huge.bmp", bitmap, "past the limit"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(LymphomaError, match=f"^Cannot open {name}: .*{cause}"):
            open_slide(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "size", "mpp"),
    [
        ("CMU-1-Small-Region.svs", (2220, 2967), 0.499),
        ("tcga-jpeg2000-no-mpp.svs", (4443, 3567), None),
        ("dicom-camelyon/overview.dcm", (1152, 700), 28.97),
        ("dicom-two-files", (16, 16), 0.499),
        ("dicom-two-files/boxes_1.dcm", (16, 16), 0.499),
        ("fluorescence (560).ndpi", (3968, 4864), 0.228),
        ("pyramid-72dpi.tiff", (300, 250), None),
        ("pyramid-1000um.tif", (205, 205), None),
        ("planar-rgb.ome.tif", (93, 131), 0.25),
        ("two-channel.ome.tif", (93, 131), 0.25),
    ],
)
def test_real_files(real, name, size, mpp):
    with open_slide(real / "slides" / name) as slide:
        assert slide.size == size
        assert (slide.scale and slide.scale.x) == (mpp and pytest.approx(mpp, rel=0.01))
        assert slide.overview().std() > 0


def test_aperio_through_tifffile_matches_openslide(real):
    import openslide

    path = real / "slides/CMU-1-Small-Region.svs"
    with open_slide(path) as ours, openslide.OpenSlide(path) as theirs:
        expected = np.asarray(theirs.read_region((900, 1100), 0, (500, 500)))[..., :3]
        # The JPEG standard lets decoders differ by one level.
        assert largest_difference(ours.read(Box(900, 1100, 500, 500)).pixels, expected) <= 1
