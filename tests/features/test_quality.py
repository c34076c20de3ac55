import cv2
import numpy as np
import pytest
from helpers import patchwork, texture
from quality import SPOILS, beside_paler_tissue, fault_when_spoilt, judge, opened

from napari_lymphoma.base.progress import silent
from napari_lymphoma.features.extractor import LEAST_TISSUE, Preparation, find_foreground, tile_positions
from napari_lymphoma.features.measures import measure
from napari_lymphoma.features.quality import FAULTS, QualityLimits, Reference, is_fat, slide_reference
from napari_lymphoma.slides.grid import Tiling, plan_grid
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.tissue import Tissue


def judged(pixels):
    return judge(Slide.from_array(np.clip(pixels, 0, 255).astype(np.uint8)))


def drawn_fat(side=672):
    pixels = np.full((side, side, 3), 243, np.uint8)
    cells = cv2.Subdiv2D((-300, -300, side + 600, side + 600))
    centres = np.mgrid[-110 : side + 220 : 110, -110 : side + 220 : 110].reshape(2, -1).T
    cells.insert((centres + np.random.default_rng(0).uniform(-30, 30, centres.shape)).tolist())
    outlines = [outline.astype(np.int32) for outline in cells.getVoronoiFacetList([])[0]]
    return cv2.polylines(pixels, outlines, True, (220, 185, 215), 2, cv2.LINE_AA)


def at(tiles, x, y):
    """The row of the tile that holds this point."""
    offsets = (x, y) - tiles.boxes[:, :2]
    return np.flatnonzero(((offsets >= 0) & (offsets < tiles.boxes[:, 2:])).all(1))[0]


def percent_excluded(tiles):
    """As in the table of docs/tissue.md, whose figures the tests hold the product to."""
    return round(100 * (tiles.faults[tiles.coverage > 0.5] > 0).mean(), 1)


@pytest.fixture(scope="module")
def fields(real):
    return [cv2.imread(str(path))[..., ::-1] for path in sorted(real.glob("nia/*/*.jpg"))[1::38]]


@pytest.fixture(scope="module")
def drawn_field():
    return texture("Paracortex", 896, 896)


def test_stored_faults_keep_their_numbers():
    assert FAULTS[:7] == ("", "unreadable", "nearly empty", "pen mark", "blurred", "fold", "tissue edge")


@pytest.mark.parametrize("name", SPOILS)
def test_a_spoilt_tile_is_excluded(drawn_field, name):
    change, fault = SPOILS[name]
    assert fault_when_spoilt(drawn_field, change) == fault


@pytest.mark.parametrize("colour", [(25, 22, 20), (110, 60, 30), (205, 45, 60)], ids=["soot", "DAB", "blood"])
def test_pigment_is_neither_ink_nor_a_fold(drawn_field, colour):
    def sprinkle(tile):
        for centre in np.random.default_rng(0).integers(0, 224, (400, 2)).tolist():
            cv2.circle(tile, centre, 6, colour, -1)
        return tile

    assert fault_when_spoilt(drawn_field, sprinkle) == ""


@pytest.mark.parametrize("cast", [(1, 1, 1), (1, 0.95, 0.75), (0.72, 0.99, 1), (0.6, 0.6, 0.6)])
def test_fat_is_kept_and_flagged(cast):
    tiles = judged(np.hstack([drawn_fat(), patchwork("PS.", "PS.", "PS.")]) * cast)
    assert tiles.named() == [""] * 15
    assert tiles.fat.tolist() == (tiles.boxes[:, 0] < 672).tolist()


@pytest.mark.parametrize("strength", [1, 0.2])
def test_tissue_that_is_half_on_glass_is_neither_fat_nor_spoilt(strength):
    pixels = np.roll(patchwork("FPS", "FPS", "..."), 112, axis=0)
    tiles = judged(243 * (pixels / 243) ** strength)
    assert tiles.named() == [""] * 9
    assert not tiles.fat.any()


def test_glass_under_a_painted_mask_is_nearly_empty():
    pixels = (patchwork("P.", "..") * (1, 0.95, 0.75)).astype(np.uint8)
    reference = slide_reference(Slide.from_array(pixels), Tissue(np.ones((2, 2), np.uint8), 224))
    measures = measure(np.stack([pixels[:224, x : x + 224] for x in (0, 224)]), [0, 0])
    assert [FAULTS[n] for n in QualityLimits().faults(measures, reference)] == ["", "nearly empty"]


@pytest.mark.parametrize(("darkness", "softness"), [(0, 1), (20, 1), (35, 41)])
def test_an_eyepiece_border(darkness, softness):
    lit = (np.hypot(*(np.indices((1568, 1568)) - 784)) < 600).astype(np.float32)
    light = cv2.blur(lit, (softness, softness))[..., None]
    tiles = judged(np.tile(texture("Paracortex", 784, 784), (2, 2, 1)) * light + darkness * (1 - light))
    in_field = np.array([lit[y : y + h, x : x + w].mean() for x, y, w, h in tiles.boxes])
    assert in_field.min() >= LEAST_TISSUE
    assert set(tiles.named()) == {"", "dark border"}
    assert tiles.faults[in_field < 0.9].all()
    assert not tiles.faults[in_field == 1].any()


def test_limits_widen_for_a_stain_but_not_for_fat(drawn_field):
    green = measure((drawn_field[None, :224, :224] * (0.4, 1, 0.8)).astype(np.uint8), [0])
    assert FAULTS[QualityLimits().faults(green, Reference())[0]] == "pen mark"
    assert not QualityLimits().admitting(green).faults(green, Reference()).any()
    assert QualityLimits().admitting(measure(drawn_fat(224)[None], [0])) == QualityLimits()


def test_dense_lymphoma_beside_paler_tissue_is_not_a_fold(fields):
    assert not any(judged(beside_paler_tissue(field)).faults.any() for field in fields)


@pytest.mark.parametrize("name", ["blurred by 1.5 µm", "blue ink", "folded double"])
def test_spoilt_lymphoma_is_excluded(fields, name):
    assert all(fault_when_spoilt(field, SPOILS[name][0]) for field in fields)


def test_a_very_pale_lymphoma(fields):
    for field in fields:
        pixels = np.full((896, 896, 3), 244.0)
        pixels[:672, :672] = 244 * (np.maximum(field[:672, :672], 1) / 244) ** 0.2
        tiles = judged(pixels)
        assert (tiles.named(), tiles.fat.any()) == ([""] * 9, False)


@pytest.mark.slow
def test_a_real_node(real):
    [tiles] = map(judge, opened(real, "node, H&E"))
    assert percent_excluded(tiles) <= 0.4
    assert set(tiles.named()) == {"", "nearly empty"}
    centres = tiles.boxes[:, :2] + 112
    in_node = np.hypot(*(centres - (3900, 3700)).T) < 2000
    assert not (tiles.faults[in_node].any() or tiles.fat[in_node].any())
    between_the_nodes = (abs(centres - (8200, 4000)) < (1000, 2000)).all(1)
    assert tiles.fat[between_the_nodes].mean() > 0.95


@pytest.mark.slow
def test_real_folds(real):
    [tiles] = map(judge, opened(real, "TCGA"))
    assert [tiles.named()[at(tiles, *point)] for point in [(110, 1900), (4150, 3250)]] == ["fold"] * 2
    assert percent_excluded(tiles) <= 4.4


def test_dab_is_not_a_fault(real):
    for name in ("Ki-67, BCData", "Ki-67, SHIDC"):
        assert not any(judge(slide).faults.any() for slide in opened(real, name))


def test_blood_cells_are_not_empty_fat_or_folded(real):
    tiling = Tiling(size=256, mpp=0.07, cells=True)
    for path in sorted(real.glob("blood-cells/*/*"))[::40]:
        slide = open_slide(path, 0.07)
        grid = plan_grid(slide, tiling)[0]
        cells = find_foreground(slide, grid, silent)
        measures, _ = Preparation(tiling).read(slide, grid.boxes(tile_positions(grid, cells)))
        reference = slide_reference(slide, cells)
        assert len(measures)
        assert not QualityLimits().admitting(measures).faults(measures, reference).any()
        assert not is_fat(measures, reference).any()
