"""Finding an alignment, on drawn sections and on real ones."""

import cv2
import numpy as np
import pytest
from alignment import landmark_errors
from helpers import write_scn
from made_sections import GLASS, PIECES, placed, restained, section

import napari_lymphoma as nl
from napari_lymphoma.analysis.alignment.affine import affine, rotation, transformed
from napari_lymphoma.base.errors import CancelledError

HE = section(0)
STAINED = restained(HE)[0]
LARGE, SMALL = (
    np.array([x, y]) + radius * np.random.default_rng(0).uniform(-0.5, 0.5, (30, 2))
    for x, y, radius in PIECES
)
BOTH = np.r_[LARGE, SMALL]
GAP = 460
"""The x between the two pieces."""
CLOSE = 2
"""Pixels: about the size of the finest drawn detail."""


def align(moving, pairs=None, zoom=1, fixed=HE, **options):
    one, other = nl.Slide.from_array(fixed), nl.Slide.from_array(moving)
    if zoom:
        one, other = one.with_mpp(8), other.with_mpp(8 / zoom)
    return nl.align(one, other, pairs, **options)


def error(alignment, points, expected):
    return np.linalg.norm(alignment.forward(points) - expected, axis=1).max()


def with_small_piece(pixels, degrees=0, shift=(0, 0)):
    """STAINED with the small piece of `pixels` in place of its own, turned and shifted."""
    middle = np.array(PIECES[1][:2], float)
    matrix = affine(rotation(np.radians(degrees)), middle, middle + shift)
    rest, piece = np.full((2, 600, 850, 3), GLASS, np.uint8)
    rest[:500, :GAP], piece[:500, GAP:700] = STAINED[:, :GAP], pixels[:, GAP:]
    return np.minimum(rest, cv2.warpAffine(piece, matrix[:2], (850, 600), borderValue=(GLASS,) * 3)), matrix


@pytest.fixture(scope="module")
def automatic():
    return align(STAINED)


@pytest.mark.parametrize(
    ("degrees", "flipped", "zoom", "stated", "fill"),
    [(137, True, 0.6, None, 0), (291, False, 0.8, 0.95, 128)],
    ids=["no pixel size, on black", "a wrong pixel size, on grey"],
)
def test_any_turn_flip_and_zoom_is_found(degrees, flipped, zoom, stated, fill):
    moving, matrix = placed(STAINED, degrees, flipped, zoom, (fill,) * 3)
    alignment = align(moving, zoom=stated)
    assert alignment.aligned and alignment.is_matched(BOTH).all()
    assert error(alignment, BOTH, transformed(matrix, BOTH)) < CLOSE
    assert np.abs(transformed(alignment.matrix - matrix, BOTH)).max() < CLOSE


def test_a_small_section_is_found_far_into_a_large_slide():
    moving = np.full((1500, 4200, 3), GLASS, np.uint8)
    moving[900:1400, 3100:3800] = STAINED
    assert error(align(moving), BOTH, BOTH + [3100, 900]) < CLOSE


def test_points_count_from_the_canvas_and_not_from_the_scanned_area(tmp_path):
    with nl.open_slide(write_scn(tmp_path / "a.scn", STAINED, (900, 400))) as slide:
        alignment = nl.align(nl.Slide.from_array(HE).with_mpp(slide.scale.x), slide)
        assert slide.bounds.x > 0
        assert error(alignment, BOTH, BOTH + slide.bounds[:2]) < CLOSE


def test_the_local_step_follows_a_bend():
    def source(points):
        return points + 7 * np.sin(points[..., ::-1] / 70)

    grid = np.stack(np.meshgrid(np.arange(700), np.arange(500)), axis=-1)
    bent = cv2.remap(
        STAINED, source(grid).astype(np.float32), None, cv2.INTER_LINEAR, borderValue=(GLASS,) * 3
    )
    alignment = align(bent)
    assert error(alignment, source(BOTH), BOTH) < CLOSE
    assert np.abs(transformed(alignment.matrix, source(BOTH)) - BOTH).max() > 2 * CLOSE


def test_a_piece_that_moved_by_itself_is_followed():
    moving, matrix = with_small_piece(STAINED, 50, (90, 110))
    alignment = align(moving)
    assert error(alignment, BOTH, np.r_[LARGE, transformed(matrix, SMALL)]) < CLOSE
    assert alignment.is_matched(BOTH).all()
    assert np.abs(alignment.backward(alignment.forward(BOTH)) - BOTH).max() < 0.01


@pytest.mark.parametrize(
    "other", [np.full_like(HE, GLASS), restained(section(1))[0]], ids=["missing", "another"]
)
def test_a_piece_with_no_partner_is_not_matched(other):
    alignment = align(with_small_piece(other)[0])
    assert error(alignment, LARGE, LARGE) < CLOSE
    assert alignment.is_matched(LARGE).all() and not alignment.is_matched(SMALL).any()


@pytest.mark.slow
def test_a_stain_that_is_dark_where_the_other_is_pale_is_aligned():
    fixed = HE[130:370, 115:355]
    moving, matrix = placed(255 - fixed, 90, flipped=True)
    points = LARGE - [115, 130]
    assert error(align(moving, fixed=fixed), points, transformed(matrix, points)) < CLOSE


def test_other_nodes_of_the_same_shape_are_not_aligned():
    alignment = align(restained(section(1))[0])
    assert not alignment.aligned and "does not match" in alignment.reason
    assert np.array_equal(alignment.matrix, np.eye(3)) and not alignment.is_matched(BOTH).any()


@pytest.mark.parametrize(
    "pixels",
    [np.full_like(HE, GLASS), np.zeros_like(HE), HE[250:251, 200:201], HE[230:270, 200:240], HE[250:253]],
    ids=["glass", "black", "a pixel", "tiny", "a sliver"],
)
def test_too_little_tissue_is_not_aligned_even_with_itself(pixels):
    alignment = align(pixels, fixed=pixels)
    assert not alignment.aligned and "too little tissue" in alignment.reason


def test_it_is_repeatable_and_reports_progress(automatic):
    steps = []
    assert np.array_equal(align(STAINED, progress=steps.append).forward(BOTH), automatic.forward(BOTH))
    assert {"Turning the section", "Matching the tissue"} <= {step.stage for step in steps}


def test_progress_cancels():
    def cancel(step):
        if step.stage == "Turning the section":
            raise CancelledError

    with pytest.raises(CancelledError):
        align(STAINED, progress=cancel)


def test_one_pair_bends_only_what_is_near(automatic):
    alignment = align(STAINED, [[(150, 250), (162, 244)]])
    assert error(alignment, [(150, 250)], (162, 244)) < 0.01
    far = BOTH[BOTH[:, 0] > 260]
    assert error(alignment, far, automatic.forward(far)) < 0.01


def test_two_pairs_bring_a_stray_piece_along_as_a_whole():
    moving, matrix = with_small_piece(restained(section(1))[0], -30, (80, 100))
    points = np.array([(530.0, 200), (610, 260)])
    alignment = align(moving, np.stack([points, transformed(matrix, points)], axis=1))
    assert error(alignment, points, transformed(matrix, points)) < 0.01
    assert error(alignment, SMALL, transformed(matrix, SMALL)) < CLOSE
    assert error(alignment, LARGE, LARGE) < CLOSE and alignment.is_matched(np.r_[points, LARGE]).all()


def test_pairs_that_contradict_the_automatic_alignment_win():
    points = np.array([(120.0, 150), (330, 190), (200, 390)])
    pairs = np.stack([points, points * [-1, 1] + [700, 0]], axis=1)
    assert error(align(STAINED, pairs), BOTH, BOTH * [-1, 1] + [700, 0]) < 0.01
    too_few = align(STAINED, pairs[:2])
    assert not too_few.aligned and "disagree" in too_few.reason and "three" in too_few.reason


BLANK = np.full((100, 100, 3), GLASS, np.uint8)
CORNERS = np.array([(10.0, 10), (90, 10), (90, 90), (10, 90), (50, 50)])


def test_enough_pairs_are_an_alignment_by_themselves():
    targets = CORNERS[:, ::-1] * 3 + [[0, 0], [9, 0], [0, -6], [0, 0], [12, 5]]
    alignment = align(BLANK, np.stack([CORNERS, targets], axis=1), fixed=BLANK)
    assert alignment.aligned and np.linalg.det(alignment.matrix) < 0
    assert error(alignment, CORNERS, targets) < 0.01
    assert alignment.is_matched([(12, 12), (50, 15)]).tolist() == [True, False]


@pytest.mark.parametrize("chosen", [[0], [0, 1], [0, 4, 2], [1, 1, 1]])
def test_too_few_pairs_or_pairs_in_a_line_ask_for_more(chosen):
    alignment = align(BLANK, np.stack([CORNERS, CORNERS], axis=1)[chosen], fixed=BLANK)
    assert not alignment.aligned and "three pairs" in alignment.reason and len(alignment.pairs) == len(chosen)


@pytest.mark.parametrize(
    ("here", "there"),
    [([0, 1, 2, 3], [1, 0, 2, 3]), ([0, 1, 2, 3, 4], [4, 1, 2, 3, 0]), ([0, 1, 2, 3, 3], [0, 1, 2, 3, 4])],
    ids=["crossed", "inside out", "one point in two places"],
)
def test_pairs_that_would_fold_the_section_are_refused(here, there):
    with pytest.raises(nl.LymphomaError, match="contradict each other"):
        align(BLANK, np.stack([CORNERS[here], CORNERS[there]], axis=1), fixed=BLANK)


@pytest.mark.parametrize("pairs", [[(1, 2), (3, 4)], [[(1, 2), (3, np.nan)]], [[(1, 2), (3,)]]])
def test_what_is_not_pairs_is_refused(pairs):
    with pytest.raises(nl.LymphomaError, match="N x 2 x 2"):
        align(BLANK, pairs)


@pytest.mark.slow
@pytest.mark.parametrize(("pair", "degrees", "flipped"), [("he-cd31", 221, False), ("he-ki67", 74, True)])
def test_real_serial_sections_meet_their_landmarks(real, pair, degrees, flipped):
    whole, local = landmark_errors(real, pair, degrees, flipped, zoom=0.7)
    assert max(whole, local) < 1.2


@pytest.mark.slow
def test_both_real_nodes_are_matched(real):
    with (
        nl.open_slide(real / "lymph-nodes/node-he.tif") as fixed,
        nl.open_slide(real / "lymph-nodes/node-cytokeratin.tif") as moving,
    ):
        alignment = nl.align(fixed, moving)
    # Model-labelled: the middle of a follicle in the large node, and of the small node's lowest lobe.
    here, there = [(2348, 2520), (13880, 4960)], [(1055, 1855), (8430, 2675)]
    assert error(alignment, here, there) * 0.8 < 100  # µm: within the follicle
    assert alignment.is_matched(here).all()
