"""PNG, JPEG and BMP, which can only be decoded whole."""

from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import BmpImagePlugin, ExifTags, Image, JpegImagePlugin, PngImagePlugin

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.slides.scale import from_resolution
from napari_lymphoma.slides.source import ArraySource, Description, Source
from napari_lymphoma.slides.srgb import ToSrgb, full_scale, icc_transform
from napari_lymphoma.slides.turned_source import upright

MAX_PIXELS = 250_000_000
GREY = "is a grey image, and the models need colour brightfield"
# Used in place of `Image.open`, whose size limit is a process-wide setting.
DECODERS: dict[bytes, Any] = {
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}


def check_fits_in_memory(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise LymphomaError(
            f"it would have to be decoded {width} x {height} px at once, past the limit of "
            f"{MAX_PIXELS // 10**6} megapixels; save it as a tiled TIFF"
        )


def open_picture(path: Path, signature: bytes) -> Source:
    with DECODERS[signature](path) as image:
        check_fits_in_memory(*image.size)
        grey = Image.getmodebase(image.mode) == "L" and image.mode != "P"
        mode = "CMYK" if image.mode == "CMYK" else "L" if grey else "RGB"
        if ";16" in str(image.tile[0].args) and image.format == "PNG":
            # Pillow keeps only the high byte, which turns 12-bit data nearly black.
            samples = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
            mode = "RGB" if samples.shape[-1] > 2 else "L"
        else:
            with_alpha = mode + "A" if image.has_transparency_data else mode
            samples = np.atleast_3d(np.asarray(image.convert(with_alpha)))
        transform = icc_transform(image.info.get("icc_profile"), mode)
        pixels = ToSrgb(mode, full_scale(samples[..., :3]), transform)(samples)
        dpi_x, dpi_y = image.info.get("dpi", (0, 0))
        about = Description(
            format=str(image.format),
            sizes=(image.size,),
            mpp=from_resolution(float(dpi_x), float(dpi_y), "inch"),
            problem=GREY if mode == "L" else None,
        )
        return upright(ArraySource([pixels], about), image.getexif().get(ExifTags.Base.Orientation, 1))
