"""Scanner formats, through OpenSlide."""

from pathlib import Path

import numpy as np
import openslide
from PIL import ImageCms

from napari_lymphoma.slides.source import Box, Description, Patch, undecodable
from napari_lymphoma.slides.srgb import ToSrgb, icc_transform

SCANNER_KEYS = (
    "tiff.Make", "tiff.Model", "aperio.ScanScope ID", "hamamatsu.NDP.S/N", "leica.device-model",
    "mirax.NONHIERLAYER_0_SECTION.SCANNER_HARDWARE_ID", "philips.DICOM_DEVICE_SERIAL_NUMBER",
    "dicom.DeviceSerialNumber",
)  # fmt: skip
MANY_FILES = {"mirax", "dicom", "hamamatsu", "trestle"}
SMALLEST_RETRY = 256


def _profile(slide: openslide.OpenSlide) -> bytes | None:
    try:
        profile = slide.color_profile
    except ImageCms.PyCMSError:  # The profile is damaged; the pixels may well be sound.
        return None
    return profile.tobytes() if profile else None


class OpenSlideSource:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._slide = slide = openslide.OpenSlide(path)
        self._downsamples = slide.level_downsamples
        self._to_srgb = ToSrgb(transform=icc_transform(_profile(slide)))

        def number(name: str) -> float:
            return float(slide.properties.get(f"openslide.{name}", 0))

        vendor = slide.properties["openslide.vendor"]
        mpp = number("mpp-x"), number("mpp-y")
        bounds = Box(*(int(number(f"bounds-{name}")) for name in Box._fields))
        self.description = Description(
            format=vendor,
            sizes=tuple(slide.level_dimensions),
            mpp=mpp if 0 < min(mpp) <= max(mpp) < 80 else None,
            objective=number("objective-power") or None,
            bounds=bounds if bounds.width and bounds.height else None,
            scanned=True,
            scanner=" ".join(slide.properties[key] for key in SCANNER_KEYS if key in slide.properties),
            identity=slide.properties.get("openslide.quickhash-1") if vendor in MANY_FILES else None,
        )

    def read(self, level: int, box: Box) -> Patch:
        downsample = self._downsamples[level]
        corner = round(box.x * downsample), round(box.y * downsample)
        # A handle that has met one bad tile fails from then on, whichever thread met it,
        # so only a failure on a handle of our own counts against this box.
        for fresh in (False, True):
            slide = openslide.OpenSlide(self._path) if fresh else self._slide
            try:
                region = slide.read_region(corner, level, (box.width, box.height))
            except openslide.OpenSlideError:
                continue
            self._slide = slide
            return Patch(self._to_srgb(np.asarray(region)))
        return Patch(self._salvage(level, box), damaged=True)

    def _salvage(self, level: int, box: Box) -> np.ndarray:
        x, y, width, height = box
        if max(width, height) <= SMALLEST_RETRY:
            return undecodable(width, height)
        if width > height:
            half = width // 2
            parts = Box(x, y, half, height), Box(x + half, y, width - half, height)
        else:
            half = height // 2
            parts = Box(x, y, width, half), Box(x, y + half, width, height - half)
        pixels = [self.read(level, part).pixels for part in parts]
        return np.concatenate(pixels, axis=int(width > height))

    def close(self) -> None:
        self._slide.close()
