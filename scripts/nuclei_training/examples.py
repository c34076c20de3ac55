"""A section -> a crop as some laboratory might have stained and scanned it, and what to find in it."""

import cv2
import numpy as np

from napari_lymphoma.features.nuclei.stars import DIRECTIONS, RAYS
from nuclei_training.sections import Section, depth_in_nuclei, noise

CROP = 96
RIM = 16
"""Labels are cut this much wider than the crop, so that a nucleus on its edge has true radii."""
LONGEST_RAY = 28
# Natural-log optical densities of a usual amount of each.
HAEMATOXYLIN, EOSIN, BLOOD = (0.85, 1.15, 0.5), (0.1, 0.5, 0.22), (0.36, 1.2, 0.85)
COUNTERSTAIN, DAB = (0.8, 0.68, 0.36), (0.62, 1.08, 1.4)
INKS = ((2.5, 2.5, 2.4), (2.2, 1.2, 0.25), (2.0, 0.6, 1.0), (2.2, 0.7, 0.5))
PIGMENTS = ((1.8, 1.8, 1.75), (1.8, 1.8, 1.75), (0.7, 1.05, 1.7))

Rng = np.random.Generator


def _between(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _dye(rng: Rng, amount: np.ndarray, colour: tuple[float, ...], spread: float = 0.13) -> np.ndarray:
    shade = (colour * np.exp(rng.normal(0, spread, 3))).astype(np.float32)
    return cv2.merge([amount.astype(np.float32) * part for part in shade])


def _each(values: np.ndarray, outside: float, labels: np.ndarray) -> np.ndarray:
    """A value for each nucleus, painted with soft edges."""
    values[0] = outside
    return cv2.GaussianBlur(values.astype(np.float32)[labels], (0, 0), 0.6)


def _own_stain(rng: Rng, density: np.ndarray) -> np.ndarray:
    # A frozen section is dim and flat beside a scan of a paraffin one.
    floor = np.quantile(density[::4, ::4], 0.05, axis=(0, 1)) * rng.uniform(0, 0.9)
    mixing = np.eye(3) + rng.normal(0, 0.08, (3, 3))
    return cv2.transform(density - floor.astype(np.float32), mixing * _between(rng, 0.5, 1.9))


def _he(rng: Rng, maps: np.ndarray, labels: np.ndarray) -> np.ndarray:
    chromatin, cytoplasm, _, blood = cv2.split(maps)
    strengths = np.exp(rng.normal(0, 0.12, labels.max() + 1))
    chromatin = chromatin ** rng.uniform(0.9, 1.5) * _each(strengths, rng.uniform(0.7, 1), labels)
    density = _dye(rng, chromatin * _between(rng, 0.55, 1.5), HAEMATOXYLIN)
    density += _dye(rng, cytoplasm * _between(rng, 0.3, 2.2), EOSIN, 0.2) + _dye(rng, blood, BLOOD)
    return density * _between(rng, 0.45, 1.3)


def _immunostain(rng: Rng, maps: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A pale counterstain, with DAB in some nuclei, or in the cytoplasm or membranes round them."""
    chromatin, cytoplasm, _, blood = cv2.split(maps)
    count = labels.max() + 1
    nuclear = rng.random() < 0.8
    positive = rng.random(count) < (rng.uniform(0.15, 0.97) ** 2 if nuclear else 0)
    strengths = positive * np.clip(np.exp(rng.normal(rng.uniform(-0.5, 0.5), 0.55, count)), 0.22, 2.6)
    flat = rng.uniform(0.2, 0.8)
    dab = _each(strengths, 0, labels) * (flat + (1 - flat) * np.minimum(chromatin, 1.6))
    dab *= np.maximum(1 + rng.uniform(0, 0.3) * noise(rng, rng.uniform(1.5, 4), CROP), 0.1)
    dab += cv2.GaussianBlur(dab, (0, 0), 2) * rng.uniform(0, 0.2)
    outside = _each(np.zeros(count), 1, labels)
    dab += cytoplasm * outside * _between(rng, 0.005, 0.16)
    if not nuclear:
        near = np.minimum(cv2.GaussianBlur(1 - outside, (0, 0), rng.uniform(1.5, 4)) * 3, 1)
        patches = np.clip(noise(rng, 40, CROP) * 2 + rng.uniform(0, 2), 0, 1)
        dab += near * patches * (0.08 + outside) * (0.4 + cytoplasm) * _between(rng, 0.25, 1.2)
    blue = np.exp(rng.normal(0, 0.25, count)) * np.where(positive, np.clip(rng.uniform(-0.2, 1.1), 0, 1), 1)
    counter = chromatin * _each(blue, rng.uniform(0.45, 1), labels) + cytoplasm * rng.uniform(0, 0.3)
    density = _dye(rng, counter * _between(rng, 0.2, 1.2), COUNTERSTAIN, 0.1) + _dye(rng, dab, DAB, 0.08)
    return density + _dye(rng, blood, (0.08, 0.08, 0.1))


def _thickened(rng: Rng, density: np.ndarray) -> np.ndarray:
    """A second layer, out of focus, which fills the gaps of a lymphoid sheet and flattens its contrast."""
    other = cv2.GaussianBlur(np.ascontiguousarray(density[::-1, ::-1]), (0, 0), rng.uniform(2.5, 6))
    return density * rng.uniform(0.4, 0.9) + other * rng.uniform(0.4, 1)


def _pigment(rng: Rng, labels: np.ndarray) -> np.ndarray:
    """Heaps of granules between the nuclei: soot, or the brown of melanin and haemosiderin."""
    heaps = np.clip(noise(rng, rng.uniform(6, 18), CROP) - rng.uniform(0.6, 1.5), 0, 0.5) * 2
    granules = np.clip(noise(rng, rng.uniform(1.2, 2.6), CROP) * 1.2 + heaps * 1.6 - 1.1, 0, 1.5)
    amount = granules * (heaps > 0) * (labels == 0) * rng.uniform(0.6, 1.6)
    return _dye(rng, amount, PIGMENTS[rng.integers(len(PIGMENTS))], 0.04)


def _ink(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """(density, where) of a pen's stroke or its spatter."""
    cover = np.clip((noise(rng, _between(rng, 7, 70), CROP) - rng.uniform(0.3, 1.3)) * 6, 0, 1)
    amount = cv2.GaussianBlur(cover, (0, 0), rng.uniform(0.5, 2)) * (1 + 0.15 * noise(rng, 5, CROP))
    return _dye(rng, amount * rng.uniform(0.7, 1.5), INKS[rng.integers(len(INKS))], 0.05), cover > 0.5


def _scanned(rng: Rng, density: np.ndarray) -> np.ndarray:
    light = (rng.uniform(205, 255) * np.exp(rng.normal(0, 0.025, 3))).astype(np.float32)
    pixels = np.exp(-np.maximum(density, 0)) * light + rng.uniform(0, 14)
    optics = rng.random()
    if optics < 0.3:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.3))
    elif optics < 0.4:  # A scan at 10x.
        side = round(CROP / rng.uniform(1.3, 2.1))
        pixels = cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA)
        pixels = cv2.resize(pixels, (CROP, CROP), interpolation=cv2.INTER_CUBIC)
    elif optics < 0.75:
        pixels += rng.uniform(0.3, 1.5) * (pixels - cv2.GaussianBlur(pixels, (0, 0), 1))
    pixels += rng.uniform(0, 3.5) * rng.standard_normal((CROP, CROP, 1), np.float32)
    pixels = np.clip(pixels, 0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))]
        pixels = cv2.imdecode(cv2.imencode(".jpg", pixels[..., ::-1], quality)[1], cv2.IMREAD_COLOR_RGB)
    return pixels


def _placing(rng: Rng, section: Section) -> np.ndarray:
    """From the section's pixels to the crop's: any turn, either side up, a little out of shape."""
    size = section.shrink * np.exp(rng.normal(-0.04, 0.19))
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), size)[:, :2]
    linear = turn @ np.diag(np.exp(rng.normal(0, 0.07, 2)) * (rng.choice([-1, 1]), 1))
    shape = np.array(section.labels.shape[::-1])
    inset = np.minimum(0.45 * CROP / size, shape / 2)
    return np.c_[linear, CROP / 2 - linear @ rng.uniform(inset, shape - inset)]


def _targets(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(score, radii) at every second pixel of the crop. Radii are 0 where they are not to be learnt."""
    grid = np.s_[RIM:-RIM:2, RIM:-RIM:2]
    score = depth_in_nuclei(labels)[1][grid]
    rows, columns = np.nonzero(score > 0.45)
    padded = np.pad(labels, LONGEST_RAY)
    starts = (2 * rows + RIM + LONGEST_RAY) * len(padded) + 2 * columns + RIM + LONGEST_RAY
    steps = np.rint(DIRECTIONS[:, None] * np.arange(1, LONGEST_RAY + 1)[:, None]).astype(np.int32)
    padded = padded.ravel()
    left = (
        padded[starts[:, None, None] + steps @ (1, len(labels) + 2 * LONGEST_RAY)]
        != padded[starts, None, None]
    )
    left[..., -1] = True
    radii = np.zeros((*score.shape, RAYS), np.float32)
    radii[rows, columns] = left.argmax(-1) + 0.5
    return score, radii


def example(rng: Rng, section: Section) -> tuple[np.ndarray, ...]:
    """(pixels, score, radii, trust)."""
    placing = _placing(rng, section)

    def cut(values: np.ndarray, rim: int = 0, shift: float = 0, method: int = cv2.INTER_LINEAR) -> np.ndarray:
        matrix, side = placing + [0, 0, rim + shift], CROP + 2 * rim
        return cv2.warpAffine(values, matrix, (side, side), flags=method, borderMode=cv2.BORDER_REFLECT)

    maps, labels = cut(section.maps), cut(section.labels, method=cv2.INTER_NEAREST)
    # The network's places lie between two pixels.
    wide = cut(section.labels, RIM, -0.5, cv2.INTER_NEAREST)
    stain = rng.random()
    if section.density is not None and stain < 0.45:
        density = _own_stain(rng, cut(section.density))
    elif stain < (0.5 if section.density is None else 0.7):
        density = _he(rng, maps, labels)
    else:
        density = _immunostain(rng, maps, labels)
    if rng.random() < 0.6 * (labels > 0).mean():
        density = _thickened(rng, density)
    if rng.random() < 0.1:
        density += _pigment(rng, labels)
    if rng.random() < 0.05:
        ink, covered = _ink(rng)
        density += ink
        hidden = np.bincount(labels.ravel(), covered.ravel()) > 0.5 * np.bincount(labels.ravel())
        wide[np.isin(wide, np.flatnonzero(hidden))] = 0
    return _scanned(rng, density), *_targets(wide), maps[::2, ::2, 2]
