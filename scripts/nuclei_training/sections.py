"""Sections to learn from: the labelled fields, taken apart into their stains, and drawn ones."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

NUINSSEG_GLASS = 186
SIDE = 256
DRAWN_MPP = 0.33


class Section(NamedTuple):
    labels: np.ndarray
    maps: np.ndarray
    """Y x X x 4: chromatin, cytoplasm, how far a pixel's label is trusted, and red cells. About 0-1."""
    density: np.ndarray | None
    """Its own colours, as optical density. None if it must be stained afresh."""
    shrink: float
    """What brings it to about 0.5 µm a pixel."""


def noise(rng: np.random.Generator, grain: float, side: int = SIDE, stretch: float = 1) -> np.ndarray:
    """Smooth noise of unit variance, whose blobs are `grain` pixels wide and `stretch` times as long."""
    shape = (round(side / grain) + 2, round(side / grain / stretch) + 2)
    return cv2.resize(rng.standard_normal(shape, np.float32), (side, side), interpolation=cv2.INTER_CUBIC)


def read_field(path: Path) -> tuple[np.ndarray, np.ndarray]:
    pixels = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    return pixels, cv2.imread(str(path.with_suffix(".labels.png")), cv2.IMREAD_UNCHANGED)


def real_section(path: Path) -> Section:
    pixels, labels = read_field(path)
    frozen = path.parent.name == "nuinsseg"
    lightest = np.quantile(pixels, 0.995, axis=(0, 1))
    glass = np.maximum(lightest, NUINSSEG_GLASS) if frozen else lightest
    density = np.maximum(-np.log((pixels + 1.0) / (glass + 1.0)), 0).astype(np.float32)
    inside = labels > 0
    # Haematoxylin absorbs red. What absorbs green beyond that is eosin.
    red = np.maximum(density[..., 0] - np.quantile(density[..., 0], 0.03), 0)
    chromatin = red / max(np.median(red[inside]) if inside.any() else 0.5, 0.15)
    eosin = np.maximum(density[..., 1] - 0.8 * density[..., 0], 0)
    cytoplasm = eosin / max(np.quantile(eosin, 0.8), 0.15)
    # NuInsSeg leaves unclear nuclei out, so what is as dark as a nucleus may be one.
    apart = cv2.dilate(inside.astype(np.uint8), np.ones((7, 7), np.uint8)) == 0
    doubtful = frozen & apart & (cv2.GaussianBlur(chromatin, (0, 0), 2) > 0.85)
    maps = np.dstack([chromatin, cytoplasm, np.where(doubtful, 0.6, 1), np.zeros_like(red)])
    areas = np.bincount(labels.ravel())[1:]
    shrink = 0.68 if frozen else float(np.sqrt(130 / np.median(areas[areas > 0])))
    # Some of the Bowl's nuclei are stained magenta, and would teach that a shred of eosin is a nucleus.
    is_magenta = not frozen and density[inside, 0].mean() < 0.62 * density[inside, 1].mean()
    return Section(labels, maps.astype(np.float32), None if is_magenta else density, shrink)


def _fat(rng: np.random.Generator) -> np.ndarray:
    """The walls of fat cells, 0-1: torn in places, thick where they meet, and with shreds between them."""
    seeds = np.ones((SIDE, SIDE), np.uint8)
    seeds[tuple(rng.integers(SIDE, size=(2, rng.integers(3, 14))))] = 0
    cells = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5)[1].astype(np.float32)
    y, x = np.mgrid[:SIDE, :SIDE].astype(np.float32)
    cells = cv2.remap(cells, x + 3 * noise(rng, 30), y + 3 * noise(rng, 30), 0, borderMode=cv2.BORDER_REFLECT)
    lines = (cv2.morphologyEx(cells, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0).astype(np.float32)
    blurred = cv2.GaussianBlur(lines, (0, 0), rng.uniform(1.5, 7))
    swelling = 0.5 + rng.uniform(0.05, 0.25) * noise(rng, rng.uniform(12, 35))
    walls = np.clip((blurred / blurred.max() - swelling.clip(0.15)) * rng.uniform(3, 10), 0, 1)
    membranes = cv2.GaussianBlur(lines, (0, 0), 0.8) * np.clip(noise(rng, 25) + 0.7, 0, 1.5)
    shreds = np.clip(
        (noise(rng, rng.uniform(6, 25), stretch=rng.uniform(1, 3)) - rng.uniform(1.1, 2.4)) * 4, 0, 1
    )
    return np.maximum(walls * rng.uniform(0.3, 1), shreds * rng.uniform(0.1, 0.8)) + membranes * rng.uniform(
        0, 1
    )


def _stroma(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """(chromatin, cytoplasm) of tissue with no nuclei: fibres or granular cytoplasm, with clefts."""
    stretch = rng.choice([1, 1, 3, 8])
    grain = sum(rng.uniform(0, 0.22) * noise(rng, size, stretch=stretch) for size in (2, 4, 9, 25))
    clefts = np.clip(noise(rng, rng.uniform(3, 16), stretch=stretch) * 2 + rng.choice([0.7, 1.5, 3, 6]), 0, 1)
    cytoplasm = np.maximum(0.8 + grain, 0) * clefts
    chromatin = rng.uniform(0.03, 0.5) * np.maximum(cytoplasm + 0.15 * noise(rng, 3) * clefts, 0)
    return chromatin, cytoplasm


def _outline(rng: np.random.Generator, radius: float, long: float, turn: float, rough: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 28, endpoint=False)
    waves = np.arange(2, 6)[:, None]
    ripple = (rng.normal(0, rough, (4, 1)) * np.cos(waves * angles + rng.uniform(0, 7, (4, 1))) / waves).sum(
        0
    )
    points = radius * np.exp(ripple) * (np.cos(angles) * long**0.5 + 1j * np.sin(angles) / long**0.5)
    points = points * np.exp(1j * turn)
    return np.c_[points.real, points.imag]


def _scatter(rng: np.random.Generator, room: np.ndarray) -> np.ndarray:
    """Labels of nuclei thrown where `room` is true, largest first, from sparse to a lymphoid sheet."""
    tries = int(np.exp(rng.uniform(np.log(25), np.log(6000))))
    small, large = rng.uniform(1.75, 3.1) / DRAWN_MPP, 3.2 * 2.6 ** rng.random() ** 1.5 / DRAWN_MPP
    is_large = rng.random(tries) < rng.choice([0.005, 0.03, 0.15, 0.6])
    radii = np.sort(np.where(is_large, large, small) * np.exp(rng.normal(0, 0.15, tries)))[::-1]
    spindles, grain = rng.choice([0.01, 0.05, 0.35]), rng.uniform(0, np.pi)
    rough, overlap = rng.uniform(0.04, 0.22), rng.choice([0.0, 0.04, 0.12, 0.22])
    labels, count = np.zeros((SIDE, SIDE), np.uint16), 0
    for radius, (x, y) in zip(radii, rng.integers(SIDE, size=(tries, 2)), strict=True):
        if labels[y, x] or not room[y, x]:
            continue
        spindle = rng.random() < spindles
        long = 2 * 4 ** rng.random() if spindle else 1 + abs(rng.normal(0, 0.35))
        turn = grain + rng.normal(0, 0.25 if spindle else 2)
        corners = np.rint(_outline(rng, radius * (0.8 if spindle else 1), long, turn, rough) + (x, y))
        left, top = np.maximum(corners.min(0).astype(int), 0)
        right, bottom = corners.max(0).astype(int) + 1
        place = labels[top:bottom, left:right]
        shape = (
            cv2.fillPoly(np.zeros(place.shape, np.uint8), [(corners - (left, top)).astype(np.int32)], 1) > 0
        )
        if (place[shape] > 0).mean() <= overlap:
            count += 1
            place[shape & (place == 0)] = count
    return labels


def depth_in_nuclei(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance from its nucleus's edge, in pixels and as a share of the deepest."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    within = (cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, cross) == 0) & (labels > 0)
    depth = (cv2.distanceTransform(within.astype(np.uint8), cv2.DIST_L2, 5) + 0.5) * (labels > 0)
    deepest = np.full(int(labels.max()) + 1, 0.5, np.float32)
    np.maximum.at(deepest, labels.ravel(), depth.ravel())
    return depth, depth / deepest[labels]


def _chromatin(rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
    """Small nuclei are mostly dense. Large ones are mostly vesicular, with a rim and nucleoli."""
    areas = np.bincount(labels.ravel()) * DRAWN_MPP**2
    count = len(areas)
    depth, share = depth_in_nuclei(labels)
    openness = np.clip((areas - 18) / 45 + rng.normal(0, 0.25) + rng.normal(0, 0.2, count), 0, 1)
    body = (1.25 - openness * rng.uniform(0.5, 1.0)) * np.exp(rng.normal(0, 0.17, count))
    rim = np.exp(-((depth / rng.uniform(1.6, 3)) ** 2)) * (openness * rng.uniform(0.15, 0.7))[labels]
    clumps = rng.uniform(0.04, 0.2) * noise(rng, 2) + rng.uniform(0.04, 0.22) * noise(rng, 4)
    nucleoli = np.clip(noise(rng, rng.uniform(4, 8)) + 0.9 * share - rng.uniform(1.5, 2.6), 0, 0.5) * 2
    return np.maximum(body[labels] + rim + clumps + nucleoli * (share > 0.3) * openness[labels], 0.08)


def _look_alikes(rng: np.random.Generator) -> np.ndarray:
    """Chromatin that is no nucleus: the blurred caps of those out of the plane, debris, and dark fibres."""
    caps, debris = np.zeros((2, SIDE, SIDE), np.float32)
    for x, y in rng.uniform(0, SIDE, (int(3 * 60 ** rng.random()), 2)):
        cv2.ellipse(caps, ((x, y), rng.uniform(6, 18, 2), rng.uniform(0, 180)), rng.uniform(0.15, 0.55), -1)
    for x, y in rng.uniform(0, SIDE, (int(100 ** rng.random()), 2)):
        cv2.ellipse(debris, ((x, y), rng.uniform(2, 7, 2), rng.uniform(0, 180)), rng.uniform(0.4, 1.1), -1)
    ragged = np.maximum(1 + 0.5 * noise(rng, 5), 0)
    fibres = np.clip(
        1 - abs(noise(rng, rng.uniform(10, 30), stretch=rng.uniform(1, 4))) * rng.uniform(2, 6), 0, 1
    )
    fibres *= np.clip(noise(rng, 14) + 0.3, 0, 1.3) * rng.choice([0, 0.3, 0.6])
    return (
        cv2.GaussianBlur(caps, (0, 0), rng.uniform(1.2, 2.5)) * ragged
        + cv2.GaussianBlur(debris, (0, 0), 0.8)
        + fibres
    )


def _red_cells(rng: np.random.Generator, free: np.ndarray) -> np.ndarray:
    cells, size = np.zeros((SIDE, SIDE), np.float32), rng.uniform(10, 19)
    for x, y in rng.normal(rng.uniform(0, SIDE, 2), rng.uniform(12, 60), (rng.integers(3, 160), 2)):
        axes = (size * rng.uniform(0.8, 1.2), size * rng.uniform(0.4, 1))
        cv2.ellipse(cells, ((x, y), np.add(axes, 2), 0), 0.3, 1)
        cv2.ellipse(cells, ((x, y), axes, rng.uniform(0, 180)), rng.uniform(0.6, 1.2), -1)
    return cv2.GaussianBlur(cells * free, (0, 0), 0.8)


def drawn_section(rng: np.random.Generator, backgrounds: list[Section]) -> Section:
    """Drawn nuclei on drawn stroma, on fat, or among the few nuclei of a real field."""
    kind, trusted = rng.random(), np.ones((SIDE, SIDE), np.float32)
    own = np.zeros((SIDE, SIDE), np.uint16)
    if kind < 0.35:
        real = backgrounds[rng.integers(len(backgrounds))]
        (chromatin, cytoplasm, trusted, _), own = cv2.split(real.maps), real.labels
        chromatin = chromatin * np.where(own > 0, 1, rng.uniform(0.4, 0.9))
    else:
        chromatin, cytoplasm = _stroma(rng)
    room = cv2.dilate(own, np.ones((21, 21), np.uint8)) == 0
    if kind > 0.8:
        walls = _fat(rng)
        chromatin, cytoplasm = chromatin * walls * rng.uniform(0.4, 1.5), cytoplasm * walls
        room = (walls > 0.5) & (rng.random(walls.shape) < 0.03)
    elif rng.random() < 0.4:
        room &= noise(rng, 70) > rng.uniform(-1, 0.5)
    if kind <= 0.8 and rng.random() < 0.7:
        chromatin = chromatin + _look_alikes(rng) * (own == 0)
    labels = _scatter(rng, room) * (own == 0)
    cover = cv2.GaussianBlur((labels > 0).astype(np.float32), (0, 0), rng.uniform(0.5, 1.2))
    # Fixation leaves a clear ring round some nuclei.
    ring = 1 - np.minimum(cv2.GaussianBlur(cover, (0, 0), 2.5) * 2, 1) * rng.choice([0, 0, 0.4, 0.9])
    chromatin = chromatin * ring * (1 - cover) + cv2.GaussianBlur(
        _chromatin(rng, labels) * (labels > 0), (0, 0), 0.7
    )
    cytoplasm = cytoplasm * (ring * (1 - cover) + cover * rng.uniform(0.15, 0.8))
    labels = np.where(labels > 0, labels + own.max(), own).astype(np.uint16)
    blood = _red_cells(rng, labels == 0) if rng.random() < 0.25 else np.zeros_like(cover)
    maps = np.dstack(
        [chromatin * (1 - 0.6 * np.minimum(blood, 1)), cytoplasm, np.maximum(trusted, cover), blood]
    )
    return Section(labels, maps.astype(np.float32), None, DRAWN_MPP / 0.5)
