"""Strokes and held-out regions on lymph-nodes/node-he.tif. They are model-labelled.

Each is (class, radius, points of a brush's path) in level-0 pixels. All but CORRECTIONS were fixed
before any map was made. The design was chosen on DEVELOPMENT, and TEST is only for the published score.
"""

import shapely

from napari_lymphoma import Annotation

CENTRE, MANTLE, PARACORTEX, CAPSULE, FAT = CLASSES = (
    "Germinal centre", "Mantle zone", "Paracortex", "Capsule", "Fat",
)  # fmt: skip
Path = tuple[str, int, list[tuple[int, int]]]

STROKES: list[Path] = [
    (CENTRE, 60, [(4690, 1750), (4800, 1700), (4880, 1780), (4760, 1900)]),
    (CENTRE, 50, [(4070, 3030)]),
    (MANTLE, 45, [(4540, 1560), (4700, 1480), (4900, 1510), (5080, 1650), (5130, 1850)]),
    (MANTLE, 45, [(3850, 2950), (3880, 3130), (4080, 3190), (4270, 3080)]),
    (MANTLE, 70, [(1250, 2750), (1450, 2850)]),
    (PARACORTEX, 80, [(2000, 3500), (2500, 3900), (2900, 3700)]),
    (PARACORTEX, 70, [(4100, 1750), (4300, 2100)]),
    (PARACORTEX, 70, [(4150, 5300), (4050, 5600)]),
    (PARACORTEX, 70, [(2700, 1300), (2900, 1800)]),
    (CAPSULE, 35, [(4150, 1170), (4500, 1290), (4900, 1380)]),
    (CAPSULE, 45, [(1550, 5030), (1900, 5220), (2250, 5480)]),
    (FAT, 150, [(7500, 2000), (8300, 3000)]),
    (FAT, 150, [(1000, 6000), (2000, 6500)]),
]
# Added after looking at the first map, as a user would, on two places that it took for germinal centres.
CORRECTIONS: list[Path] = [
    (PARACORTEX, 50, [(2040, 4700), (2060, 4950)]),
    (CAPSULE, 45, [(13960, 3230), (14040, 3450)]),
]
DEVELOPMENT: list[Path] = [
    (CENTRE, 75, [(5475, 2490)]),
    (CENTRE, 35, [(4565, 3580)]),
    (MANTLE, 50, [(5330, 2300), (5500, 2250), (5680, 2350)]),
    (MANTLE, 50, [(5250, 4380), (5400, 4270), (5600, 4300)]),
    (MANTLE, 60, [(3400, 5100), (3750, 5080)]),
    (MANTLE, 60, [(2350, 2500), (2400, 2600)]),
    (MANTLE, 90, [(12900, 3150), (12850, 3350)]),
    (PARACORTEX, 80, [(5300, 2800), (5600, 3000)]),
    (PARACORTEX, 100, [(1800, 4000), (1900, 4500)]),
    (PARACORTEX, 80, [(2700, 3100), (3200, 3200)]),
    (PARACORTEX, 80, [(3100, 2000), (3500, 2300)]),
    (PARACORTEX, 50, [(3200, 5400), (3300, 5750)]),
    (CAPSULE, 30, [(3000, 930), (3300, 1020), (3600, 960)]),
    (CAPSULE, 50, [(5300, 1800), (5400, 1900)]),
    (CAPSULE, 50, [(12800, 4650), (13200, 4820)]),
    (FAT, 400, [(9000, 5000)]),
    (FAT, 300, [(13000, 1000)]),
    (FAT, 250, [(6000, 1500)]),
]
TEST: list[Path] = [
    (CENTRE, 115, [(6260, 3900)]),
    (CENTRE, 75, [(2290, 1400)]),
    (MANTLE, 55, [(6100, 4080), (6300, 4160), (6520, 4050), (6560, 3800)]),
    (MANTLE, 35, [(2120, 1300), (2130, 1500), (2280, 1590), (2450, 1500), (2450, 1300)]),
    (MANTLE, 110, [(4000, 4480)]),
    (MANTLE, 50, [(4620, 5400), (4800, 5480)]),
    (MANTLE, 110, [(4880, 6400)]),
    (MANTLE, 110, [(14200, 5100)]),
    (PARACORTEX, 90, [(5900, 4400), (6300, 4550)]),
    (PARACORTEX, 90, [(5500, 5100), (5950, 5150)]),
    (PARACORTEX, 90, [(1900, 2100), (2000, 2600)]),
    (PARACORTEX, 120, [(3750, 2050)]),
    (PARACORTEX, 60, [(4900, 4700), (4900, 5000)]),
    (CAPSULE, 45, [(6550, 4600), (6380, 5100), (6230, 5600)]),
    (CAPSULE, 30, [(5150, 6700), (5550, 6380), (5850, 6130)]),
    (CAPSULE, 30, [(1700, 1280), (1950, 1080)]),
    (FAT, 400, [(8000, 6500)]),
    (FAT, 300, [(14500, 1800)]),
    (FAT, 300, [(3000, 7700)]),
    (FAT, 250, [(400, 3000)]),
]


def annotations(paths: list[Path]) -> tuple[Annotation, ...]:
    return tuple(
        Annotation(shapely.LineString([points[0], *points]).buffer(radius), name)
        for name, radius, points in paths
    )
