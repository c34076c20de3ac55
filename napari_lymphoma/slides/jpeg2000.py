"""Tiles of TIFF compression 33003, by which Aperio means YCbCr and Bio-Formats means RGB."""

import struct

import imagecodecs
import numpy as np
from PIL import Image

CODESTREAM_START = b"\xff\x4f\xff\x51"
CODING_STYLE = 0xFF52
# Within a codestream: each of three components has a depth, and a step across and down.
COMPONENTS = slice(42, 51)
# Within the coding style segment.
COLOUR_TRANSFORM = 8


def _is_subsampled(codestream: bytes) -> bool:
    components = struct.iter_unpack("BBB", codestream[COMPONENTS])
    return any((across, down) != (1, 1) for _, across, down in components)


def _has_colour_transform(codestream: bytes) -> bool:
    """An encoder applies it only to RGB."""
    position = 2
    while True:
        marker, length = struct.unpack_from(">HH", codestream, position)
        if marker == CODING_STYLE:
            return bool(codestream[position + COLOUR_TRANSFORM])
        position += 2 + length


def decode_tile(tile: bytes, declared_ycbcr: bool) -> np.ndarray:
    """Height x width x channel, with colour as RGB."""
    samples = np.atleast_3d(imagecodecs.jpeg2k_decode(tile))
    if samples.shape[-1] != 3 or samples.dtype != np.uint8:
        return samples
    # The decoder has converted these: a JP2 container names its colours, and only chroma is subsampled.
    if not tile.startswith(CODESTREAM_START) or _is_subsampled(tile):
        return samples
    if _has_colour_transform(tile) and not declared_ycbcr:
        return samples
    return np.asarray(Image.frombytes("YCbCr", samples.shape[1::-1], samples.tobytes()).convert("RGB"))
