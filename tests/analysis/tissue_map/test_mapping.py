import numpy as np
import pytest
import shapely
from helpers import TILE, TWO, damage_tile, patchwork, stroke, write_scn, write_tiff

import napari_lymphoma as nl
from napari_lymphoma.analysis.tissue_map import cells, mapping
from napari_lymphoma.analysis.tissue_map.advice import advise
from napari_lymphoma.analysis.tissue_map.heat import heat_in
from napari_lymphoma.analysis.tissue_map.picture import label_picture, overlay_picture
from napari_lymphoma.formats.tissue_map_file import load_tissue_map, save_tissue_map
from napari_lymphoma.slides.source import Box
from napari_lymphoma.slides.tissue import Tissue

TILE_MM2 = (TILE * 0.5) ** 2 / 1e6
CELL = 32
ISLANDS = ("PPPPPPPP", "PFPPFFPP", "PPPPFFPP", "PPPPPPPP")


def slide_of(*rows):
    return nl.Slide.from_array(patchwork(*rows, seed=2)).with_mpp(0.5)


def assert_outline(found, expected):
    """To within one cell, all round."""
    assert found.hausdorff_distance(expected) <= CELL * np.sqrt(2)


def test_regions_are_counted_and_measured_down_to_the_smallest_size(tissue_model):
    found = nl.analyse(slide_of(*ISLANDS), tissue_model)
    large, small = found.regions("follicle")
    assert_outline(large.outline, shapely.box(4 * TILE, TILE, 6 * TILE, 3 * TILE))
    assert_outline(small.outline, shapely.box(TILE, TILE, 2 * TILE, 2 * TILE))
    assert sum(found.areas().values()) == pytest.approx(32 * TILE_MM2, rel=1e-3)
    assert large.diameter_um == pytest.approx(2 * np.sqrt(large.outline.area / 4 / np.pi))

    coarse = found.with_model(found.about.card, 180)
    assert [each.regions for each in coarse.tally()] == [1, 1, 0]
    assert coarse.areas()["Paracortex"] == pytest.approx(found.areas()["Paracortex"] + small.mm2, rel=1e-3)


@pytest.mark.parametrize("box", [Box(0, 0, 1792, 896), Box(850, 200, 300, 150), Box(-300, -100, 900, 450)])
def test_the_picture_shows_the_regions_that_are_exported(tissue_model, box):
    found = nl.analyse(slide_of(*ISLANDS), tissue_model)
    picture = label_picture(found, box, (300, 150))
    y, x = (np.indices(picture.shape) + 0.5) * box.width / 300
    for number, name in enumerate(found.classes, cells.FIRST_CLASS):
        outline = found.within(name).outline
        wrong = (picture == number) != shapely.contains_xy(outline, x + box.x, y + box.y)
        # An outline is straight from cell to cell, where the picture curves.
        points = shapely.points(x[wrong] + box.x, y[wrong] + box.y)
        assert (shapely.distance(outline.boundary, points) < CELL / 2).all()


def test_unfamiliar_tissue_stays_clear_and_is_where_a_stroke_is_advised(tissue_model):
    slide = slide_of("FFPPPSSS", "FFPPPSSS", "FFPPPSSS")
    pixels = slide.overview().copy()
    pixels[:, 5 * TILE :] = pixels[:, 5 * TILE :, ::-1] // 2
    found = nl.analyse(nl.Slide.from_array(pixels).with_mpp(0.5), tissue_model)
    alpha = overlay_picture(found, slide.bounds, (8, 3))[1, :, 3]
    assert (alpha[:5].all(), alpha[5:].any()) == (True, False)
    assert "is unlike anything taught, and is left unpainted" in found.headline
    first = advise(found, [])[0]
    assert (first.box.x + first.box.width / 2 > 5 * TILE, first.text[:14]) == (True, "This is unlike")
    assert all(each.box.x < 5 * TILE for each in advise(found, [stroke("x", 5, 0, 3, 3, inset=0)]))


def test_a_painted_mask_and_a_region_bound_the_map(tissue_model):
    slide, top = slide_of(*TWO), np.ones((56, 224), np.uint8)
    top[28:] = 0
    masked = nl.analyse(slide, tissue_model, tissue=Tissue(top, 8))
    assert sum(masked.areas().values()) == pytest.approx(8 * TILE_MM2, rel=0.02)
    part = nl.analyse(slide, tissue_model, region=shapely.box(0, 0, 2 * TILE, 2 * TILE))
    assert part.areas()["Follicle"] == pytest.approx(4 * TILE_MM2, rel=0.02)
    assert (part.areas()["Paracortex"], part.headline[:22]) == (0, "Part of the slide only")


def test_a_class_bounds_a_diagnosis(tissue_model, drawn_model):
    slide = slide_of(*ISLANDS)
    result = nl.analyse(slide, drawn_model, within=nl.analyse(slide, tissue_model).within("Follicle"))
    assert result.positions.tolist() == [[1, 1], [1, 4], [1, 5], [2, 4], [2, 5]]
    assert (result.answer[:21], result.about.complete) == ("Within Follicle only.", False)
    plain = slide_of("PP", "PP")
    with pytest.raises(nl.LymphomaError, match="No tile of image lies mostly within Follicle"):
        nl.analyse(plain, drawn_model, within=nl.analyse(plain, tissue_model).within("Follicle"))


def test_the_view_comes_first_and_the_earlier_map_stands_in_for_the_rest(tissue_model, monkeypatch):
    monkeypatch.setattr(mapping, "UPDATE_SECONDS", 0)
    slide, updates = slide_of("F" * 10 + "P" * 16), []
    whole = nl.analyse(slide, tissue_model, focus=lambda: Box(5000, 0, 200, 200), on_update=updates.append)
    first = updates[0]
    assert (first.name_at(5100, 100), first.name_at(100, 100)) == ("Paracortex", None)
    assert first.over(whole).name_at(100, 100) == "Follicle"


def test_damage_is_neither_painted_nor_taught(tissue_model, tmp_path):
    path = write_tiff(tmp_path / "a.tif", patchwork(*TWO, *TWO), compression="zlib")
    damage_tile(path, 8)
    with nl.open_slide(path) as slide:
        found = nl.analyse(slide, tissue_model)
    assert (found.name_at(384, 384), found.unreadable_mm2 >= 0.128**2) == (None, True)
    assert "could not be decoded" in found.headline
    strokes = nl.Annotation(shapely.box(300, 300, 450, 450), "Lost"), stroke("a", 3, 3), stroke("b", 6, 0)
    model = nl.train([nl.Sample(path, annotations=strokes)], tissue_model.recipe)
    assert model.card.notes == ("Lost is not used: the pixels under its strokes could not be read.",)


def test_the_map_keeps_its_place_on_a_canvas_and_at_another_pixel_size(tissue_model, tmp_path):
    with nl.open_slide(write_scn(tmp_path / "a.scn", patchwork(*TWO), (500, 300))) as slide:
        found = nl.analyse(slide, tissue_model)
        nl.write_result(slide, tissue_model, found, tmp_path / "out")
    assert_outline(
        found.regions("Follicle")[0].outline, shapely.box(500, 300, 500 + 4 * TILE, 300 + 2 * TILE)
    )
    exported = nl.read_annotations(tmp_path / "out/regions.geojson")[0]
    assert_outline(exported.geometry, shapely.box(0, 0, 4 * TILE, 2 * TILE))

    fine = nl.Slide.from_array(patchwork(*TWO).repeat(2, 0).repeat(2, 1)).with_mpp(0.25)
    assert nl.analyse(fine, tissue_model).areas() == pytest.approx(found.areas(), abs=0.1 * TILE_MM2)


def test_a_class_that_unpainted_tissue_may_hide_is_named(tissue_model):
    pixels = patchwork("PPPPPPFF", "PPPPPPFF", seed=2)
    strange = pixels.copy()
    strange[:, 6 * TILE :] = pixels[:, 6 * TILE :, ::-1] // 2
    for shown, is_named in ((pixels, False), (strange, True)):
        found = nl.analyse(nl.Slide.from_array(shown).with_mpp(0.5), tissue_model)
        assert ("next to none was found: Follicle." in found.headline) == is_named


def test_gradcam_is_on_its_class(tissue_model):
    slide = slide_of(*TWO)
    found = nl.analyse(slide, tissue_model)
    heat = heat_in(slide, tissue_model, found, np.array([-64, 0, 1856, 448]), 0, "cpu")
    assert heat.shape == (14, 58)
    assert (heat[:, :2].max(), heat[:, 2:28].min() > 0, heat[:, 32:].max()) == (0, True, 0)


def test_patches_stand_for_the_cells_under_them(tissue_model):
    found = nl.analyse(slide_of("FFPP..", "FFPP..", "......"), tissue_model)
    patches = found.patches
    names = [found.name_at(x + 48, y + 48) for x, y, _, _ in patches.boxes]
    assert ([patches.classes[n] for n in patches.leading], len(patches.embedding)) == (names, len(patches))
    assert patches.describe_tile(patches.row_at(100, 100)) == "Follicle"


def test_a_result_survives_its_file(tissue_model, tmp_path):
    found = nl.analyse(slide_of(*ISLANDS), tissue_model)
    save_tissue_map(found, path := tmp_path / "a.tissuemap")
    assert (load_tissue_map(path).about, load_tissue_map(path).tally()) == (found.about, found.tally())
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(nl.LymphomaError, match="a.tissuemap is damaged"):
        load_tissue_map(path)
