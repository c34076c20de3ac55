"""Stored samples -> 8-bit sRGB on glass."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageCms

from napari_lymphoma.slides.source import GLASS

FULL_SCALES = (255, 1023, 4095, 16383, 65535)


def full_scale(sample: np.ndarray) -> float:
    """The value that means white. Cameras store 10, 12 or 14 bits in 16 without saying so."""
    if sample.dtype == np.uint8:
        return 255
    brightest = float(np.nanmax(sample, initial=0))
    if brightest <= 1 and sample.dtype.kind in "fb":
        return 1
    return next((scale for scale in FULL_SCALES if brightest <= scale), brightest)


def icc_transform(profile: bytes | None, mode: str = "RGB") -> ImageCms.ImageCmsTransform | None:
    """None if there is nothing to convert. A profile that cannot be used is ignored, as viewers do."""
    if not profile:
        return None
    mode = "RGB" if mode == "YCbCr" else mode
    try:
        stored = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if stored.profile.xcolor_space.strip() != mode:
            return None
        transform = ImageCms.buildTransform(stored, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    if mode == "RGB":  # Most profiles are sRGB under some name, and converting them only costs time.
        probe = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
        if np.allclose(np.asarray(transform.apply(Image.fromarray(probe))), probe, atol=2, rtol=0):
            return None
    return transform


@dataclass(frozen=True)
class ToSrgb:
    """One conversion for a whole slide, so that no region is scaled on its own."""

    mode: str = "RGB"
    """The colour channels, as Pillow names them: RGB, L, CMYK or YCbCr. One more is alpha."""
    white: float = 255
    transform: ImageCms.ImageCmsTransform | None = None
    premultiplied: bool = False

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        if samples.dtype != np.uint8:
            scaled = np.nan_to_num(samples * np.float32(255 / self.white))
            samples = np.clip(scaled + 0.5, 0, 255).astype(np.uint8)
        bands = Image.getmodebands(self.mode)
        colour = samples[..., :bands]
        if self.mode != "RGB" or self.transform:
            image = Image.frombytes(self.mode, colour.shape[1::-1], colour.tobytes())
            if self.mode == "YCbCr":  # Its profile describes the RGB that it stands for.
                image = image.convert("RGB")
            converted = self.transform.apply(image) if self.transform else image.convert("RGB")
            colour = np.asarray(converted)
        if samples.shape[-1] > bands and samples[..., bands].min() < 255:
            alpha = samples[..., bands, None] / np.float32(255)
            shown = colour if self.premultiplied else colour * alpha
            colour = np.clip(shown + GLASS * (1 - alpha) + 0.5, 0, 255).astype(np.uint8)
        return np.ascontiguousarray(colour)
