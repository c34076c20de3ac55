"""TIFF of any layout, decoded one stored tile or strip at a time."""

import math
import os
import threading
import weakref
from functools import lru_cache
from typing import Any

import numpy as np
import tifffile

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.slides import jpeg2000, tiff_metadata
from napari_lymphoma.slides.picture_source import check_fits_in_memory
from napari_lymphoma.slides.source import MAX_SIDE, Box, Description, Patch, glass, undecodable
from napari_lymphoma.slides.srgb import ToSrgb, full_scale, icc_transform
from napari_lymphoma.slides.tiff_metadata import Series

PHOTOMETRIC = tifffile.PHOTOMETRIC
JPEG = {tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG}
JPEG_2000_YCBCR = tifffile.COMPRESSION.APERIO_JP2000_YCBC
DECODED_TO_RGB = {*JPEG, JPEG_2000_YCBCR}
RAW_BAND_ROWS = 64
# Enough for a row of blocks, so that a stored tile on a block's edge is decoded once.
TILE_CACHE_BYTES = 48 << 20
STRIP_CACHE_BYTES = 384 << 20
DECODE_ERRORS = (RuntimeError, ValueError, IndexError)


def _is_raw(page: tifffile.TiffPage) -> bool:
    """Uncompressed files are often one strip, which can be read in bands of any height."""
    return bool(page.is_final and not page.is_tiled)


def _segment_size(page: tifffile.TiffPage) -> tuple[int, int]:
    height = RAW_BAND_ROWS if _is_raw(page) else page.tilelength or page.rowsperstrip
    return page.tilewidth or page.imagewidth, height


class _Level:
    """The pages of one level, as a grid of stored segments."""

    def __init__(self, pages: list[Any], lock: threading.Lock) -> None:
        self._pages, self._lock = pages, lock
        self.page = page = pages[0].keyframe
        self.width, self.height = page.imagewidth, page.imagelength
        if max(self.width, self.height) > MAX_SIDE:
            raise LymphomaError(f"it is larger than the limit of {MAX_SIDE:,} px a side")
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise LymphomaError(f"its compression ({page.compression}) cannot be decoded")
        self._raw = _is_raw(page)
        self.step_x, self.step_y = _segment_size(page)
        check_fits_in_memory(self.step_x, self.step_y)
        self.columns = math.ceil(self.width / self.step_x)
        self.count = self.columns * math.ceil(self.height / self.step_y)
        self._planes, self._samples = page.shaped[0], page.shaped[-1]
        for stored in pages:
            ends = np.add(stored.dataoffsets, stored.databytecounts)
            short = self._raw and stored.dataoffsets[0] + page.nbytes > stored.parent.filehandle.size
            if short or ends.max(initial=0) > stored.parent.filehandle.size:
                raise LymphomaError("it is cut short, so part of the image is missing")
            if not self._raw and len(ends) < self.count * self._planes:
                raise LymphomaError("it holds fewer tiles than its size needs")
        # tifffile builds its decoder on first use, and seeks in the file to do so, outside our lock.
        self._decoder = page.decode

    def _bytes(self, page: Any, offset: int, count: int) -> bytes:
        if hasattr(os, "pread"):  # It needs no lock, behind which many threads would queue. Windows lacks it.
            return os.pread(page.parent.filehandle.fileno(), count, offset)
        with self._lock:
            page.parent.filehandle.seek(offset)
            return bytes(page.parent.filehandle.read(count))

    def _plane(self, page: Any, plane: int, index: int) -> np.ndarray | None:
        if self._raw:
            dtype = np.dtype(self.page.dtype).newbyteorder(page.parent.byteorder)
            row_bytes = self.width * self._samples * dtype.itemsize
            top = index * self.step_y
            rows = min(self.step_y, self.height - top)
            offset = page.dataoffsets[0] + (plane * self.height + top) * row_bytes
            data = self._bytes(page, offset, rows * row_bytes)
            return np.frombuffer(data, dtype).reshape(rows, self.width, -1)
        index += plane * self.count
        if not page.databytecounts[index]:
            return None
        data = self._bytes(page, page.dataoffsets[index], page.databytecounts[index])
        if self.page.compression == JPEG_2000_YCBCR:
            declared = self.page.is_svs or self.page.photometric == PHOTOMETRIC.YCBCR
            return jpeg2000.decode_tile(data, declared)
        return np.asarray(self._decoder(data, index, jpegtables=page.jpegtables)[0][0])

    def samples(self, index: int) -> np.ndarray | None:
        """Height x width x channel; None where the scanner stored nothing."""
        found = [self._plane(p, plane, index) for p in self._pages for plane in range(self._planes)]
        planes = [plane for plane in found if plane is not None]
        if len(planes) < len(found):
            return None
        samples = planes[0] if len(planes) == 1 else np.dstack(planes)
        if self.page.photometric == PHOTOMETRIC.PALETTE:
            palette = self.page.colormap.T
            return np.asarray((palette >> 8 if palette.max() > 255 else palette)[samples[..., 0]], np.uint8)
        return samples

    def sample(self) -> np.ndarray:
        """Values from all over the level."""
        values = [np.zeros(1, self.page.dtype)]
        for index in np.unique(np.linspace(0, self.count - 1, 48).astype(int)):
            try:
                if (samples := self.samples(index)) is not None:
                    values.append(samples[..., :3].max(keepdims=True).ravel())
            except DECODE_ERRORS:
                continue  # It is counted as damaged when it is read for use.
        return np.concatenate(values)


def _conversion(level: _Level, channels: int) -> ToSrgb:
    page = level.page
    if page.photometric == PHOTOMETRIC.SEPARATED:
        mode = "CMYK"
    elif page.photometric == PHOTOMETRIC.YCBCR and page.compression not in DECODED_TO_RGB:
        mode = "YCbCr"
    elif page.photometric > PHOTOMETRIC.YCBCR:
        raise LymphomaError("its colours are not RGB, CMYK or grey; save it as RGB")
    else:
        mode = "RGB" if channels >= 3 or page.photometric == PHOTOMETRIC.PALETTE else "L"
    white = 255 if page.dtype == np.uint8 else full_scale(level.sample())
    premultiplied = tifffile.EXTRASAMPLE.ASSOCALPHA in page.extrasamples
    return ToSrgb(mode, white, icc_transform(page.iccprofile, mode), premultiplied)


class SharedFile:
    """What the scenes of a file share: its handle, and one allowance of decoded segments."""

    def __init__(self, tiff: tifffile.TiffFile, largest: Series) -> None:
        self.tiff, self.lock = tiff, threading.Lock()
        self._close_file = weakref.finalize(self, tiff.close)
        page = largest.keyframe
        budget = TILE_CACHE_BYTES if page.is_tiled else STRIP_CACHE_BYTES
        held = max(2, budget // (math.prod(_segment_size(page)) * 3))
        self.segment = lru_cache(held)(lambda source, level, index: source._decode(level, index))

    def close(self) -> None:
        self.segment.cache_clear()
        self._close_file()


class TiffSource:
    """One image of a file, as it is stored."""

    def __init__(self, file: SharedFile, series: list[Series]) -> None:
        self._file, tiff = file, file.tiff
        planes, problem = tiff_metadata.planes(tiff, series[0])
        self._levels = [_Level([level[plane] for plane in planes], file.lock) for level in series]
        base = self._levels[0]
        self._to_srgb = _conversion(base, base.page.samplesperpixel * len(planes))
        self.description = Description(
            format="aperio" if tiff.is_svs else "OME-TIFF" if tiff.is_ome else "TIFF",
            sizes=tuple((level.width, level.height) for level in self._levels),
            mpp=tiff_metadata.pixel_size(tiff, series[0]),
            objective=tiff_metadata.aperio_number(series[0], "AppMag"),
            scanned=tiff.is_svs or len(series) > 1,
            problem=problem,
            scanner=tiff_metadata.scanner(series[0]),
            reading="ycbcr" if base.page.compression == JPEG_2000_YCBCR else "",
        )

    def _decode(self, level: int, index: int) -> Patch:
        stored = self._levels[level]
        try:
            samples = stored.samples(index)
        except DECODE_ERRORS:
            return Patch(undecodable(stored.step_x, stored.step_y), damaged=True)
        if samples is None:
            return Patch(glass(stored.step_x, stored.step_y))
        return Patch(self._to_srgb(samples))

    def read(self, level: int, box: Box) -> Patch:
        stored = self._levels[level]
        step_x, step_y = stored.step_x, stored.step_y
        pixels, damaged = glass(box.width, box.height), False
        for row in range(box.y // step_y, math.ceil((box.y + box.height) / step_y)):
            for column in range(box.x // step_x, math.ceil((box.x + box.width) / step_x)):
                segment = self._file.segment(self, level, row * stored.columns + column)
                x, y = column * step_x - box.x, row * step_y - box.y
                height, width = segment.pixels.shape[:2]
                shared = Box(x, y, width, height).clipped(box.width, box.height)
                pixels[shared.slices()] = segment.pixels[shared.slices(x, y)]
                damaged |= segment.damaged
        return Patch(pixels, damaged)

    def close(self) -> None:
        self._file.close()
