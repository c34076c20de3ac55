"""What the product says of a whole slide, and what it leaves in plain view."""

import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from helpers import patchwork, texture, write_tiff
from scipy.stats import binomtest

import napari_lymphoma as nl
from napari_lymphoma.analysis.tiles.findings import record_text
from napari_lymphoma.analysis.tiles.overlay import FINEST, overlay_image, tile_colours
from napari_lymphoma.formats import maps
from napari_lymphoma.formats.table import read_tiles
from napari_lymphoma.models.disagreement import BY_CHANCE, coherent_regions
from napari_lymphoma.models.naming import Evidence
from napari_lymphoma.models.verdict import Verdict
from napari_lymphoma.slides.source import Box
from napari_lymphoma.slides.tissue import Tissue, extended, find_tissue

CHANCE = "no better than chance on new patients"


def analysed(model, *rows):
    return nl.analyse(nl.Slide.from_array(patchwork(*rows)), model)


def classes_in(path):
    return {f["properties"]["classification"]["name"] for f in json.loads(path.read_text())["features"]}


def test_a_slide_that_is_40_percent_lymphoma_is_mixed_and_says_where(naming_model):
    result = analysed(naming_model, *["PPPFF"] * 4)
    assert (result.call, result.findings.verdict.is_mixed) == ("uncertain", True)
    assert result.answer.startswith("Mixed: ")
    shares, (region,) = result.findings.shares, result.findings.regions
    drawn = np.array([1, 1, 1, 0, 0] * 4)
    assert result.leading.tolist() == drawn.tolist()
    judged = np.bincount(drawn[result.is_judged]) / len(drawn)
    assert [shares["Follicle"], shares["Paracortex"]] == pytest.approx(judged.tolist())
    assert (region.label, region.box) == (0, (672, 0, 448, 896))
    assert "mm² at the right leans to Follicle." in result.headline
    assert result.headline.count("unseen cases that leaned to") == 2


def test_a_small_focus_withholds_the_name(drawn_model, naming_model):
    rows = ["PPPPPPP"] * 3
    assert analysed(naming_model, *rows).call == "Paracortex"
    result = analysed(naming_model, *rows, "FFPPPPP", "FFPPPPP")
    assert (result.call, [region.place for region in result.findings.regions]) == (
        "uncertain",
        ["lower left"],
    )


@pytest.mark.parametrize(("side", "share"), [(4, 0.3), (20, 0.1), (100, 0.4)])
def test_scattered_mistakes_are_not_a_region(side, share):
    rng = np.random.default_rng(0)
    found = sum(coherent_regions(rng.random((side, side)) < share, side**2).any() for _ in range(200))
    assert binomtest(found, 200, BY_CHANCE, alternative="greater").pvalue > 0.01


def test_unfamiliar_tissue_is_mentioned_though_it_is_under_half(drawn_model):
    rows = "PPPSS", "PPSSS", "PPPSS", "PPPSS"
    result = analysed(drawn_model, *rows)
    assert result.answer.startswith("Uncertain, leaning to Paracortex")
    assert f"{(result.calls == -2).mean():.0%} is unfamiliar" in result.headline
    assert (result.calls[[letter == "S" for letter in "".join(rows)]] == -2).all()
    assert result.findings.shares["unfamiliar"] == pytest.approx((result.calls == -2).mean())


def test_an_image_that_was_taught_is_called_no_test(drawn_model, cases):
    slide = nl.open_slide(cases / "Follicle/secret-0.png")
    for taught in (slide, nl.Slide.from_array(np.rot90(slide.overview()))):
        assert "no test" in nl.analyse(taught, drawn_model).headline
    assert "no test" not in analysed(drawn_model, "FF").headline


def test_the_edge_of_a_thin_biopsy_is_no_fault_and_does_not_make_it_unfamiliar(drawn_model):
    pixels = np.roll(patchwork(".....", "PPPPP", "PPPPP", ".....", "....."), 100, axis=0)
    result = nl.analyse(nl.Slide.from_array(pixels), drawn_model)
    assert (len(result), result.fault_counts()) == (15, {})
    assert result.answer.startswith("Uncertain, leaning to Paracortex")


def test_the_strips_at_the_right_and_bottom_are_covered(drawn_model, tmp_path):
    pixels = texture("Paracortex", 648, 500, seed=7)
    pixels[:, 424:] = texture("Follicle", 224, 500, seed=8)
    slide = nl.Slide.from_array(pixels)
    result = nl.analyse(slide, drawn_model)
    assert result.boxes[-1].tolist() == [448, 448, 200, 52]
    assert result.leading.reshape(3, 3)[:, [0, 2]].tolist() == [[1, 0]] * 3
    summary = nl.write_result(slide, drawn_model, result, tmp_path, gradcam=True, report=True)
    assert sum(summary["area_mm2"].values()) == pytest.approx(648 * 500 * 0.5**2 / 1e6)
    assert read_tiles(tmp_path / "tiles.csv")[3] == [224, 224]
    heat = maps.read_map(tmp_path / "gradcam.ome.tif").values[0]
    # The strip of follicle is under a third of the slide, and has more heat than all the rest.
    assert heat[:45, 40:58].sum() > heat.sum() / 2
    assert not (heat[45:].any() or heat[:, 58:].any())


@pytest.mark.parametrize("blur", [0, 8])
def test_with_no_usable_tile_there_are_no_probabilities(drawn_model_file, tmp_path, blur):
    pixels = cv2.GaussianBlur(patchwork("PP"), (0, 0), blur) if blur else patchwork("SS")
    path = write_tiff(tmp_path / "a.tif", pixels)
    (outcome,) = nl.predict([path], tmp_path / "out", drawn_model_file)
    stored = json.loads((outcome.job.folder / "summary.json").read_text("utf-8"))
    assert (stored["call"], stored["probabilities"]) == ("excluded" if blur else "unfamiliar", None)
    with (tmp_path / "out/cohort.csv").open(encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert (row["status"], row["prob_Follicle"], row["message"]) == ("done", "", stored["message"])


def test_what_the_model_cannot_judge_is_not_painted_explained_or_exported(drawn_model, tmp_path):
    pixels = patchwork("PSP")
    pixels[:, 448:] = cv2.GaussianBlur(pixels[:, 448:], (0, 0), 8)
    slide = nl.Slide.from_array(pixels)
    result = nl.analyse(slide, drawn_model)
    assert (tile_colours(result)[:, 3] > 0).tolist() == [True, False, False]
    assert nl.tile_heatmaps(slide, drawn_model, result.boxes[:2]).any((1, 2, 3)).tolist() == [True, False]

    def export(shown, **options):
        summary = nl.write_result(
            slide, drawn_model, shown, tmp_path, gradcam=True, tile_objects=True, **options
        )
        assert classes_in(tmp_path / "regions.geojson") == classes_in(tmp_path / "tiles.geojson")
        assert not maps.read_map(tmp_path / "gradcam.ome.tif").values[..., 20:].any()
        return summary, classes_in(tmp_path / "regions.geojson") - {"uncertain (leans Paracortex)"}

    assert export(result)[1] == set()
    assert export(result, unjudged=True)[1] == {"unfamiliar", "excluded"}
    summary, (name,) = export(result.with_guesses(), report=True)
    assert name.startswith("unfamiliar (guess ")
    painted = [(part[..., 3] > 0).mean() for part in np.hsplit(overlay_image(result.with_guesses()), 3)]
    assert painted == pytest.approx([1, (FINEST // 3 / FINEST) ** 2, 0])  # A dot is a third as wide.
    assert summary["probabilities"] == export(result)[0]["probabilities"]
    export(result.with_guesses(), report=True)
    for file in ("summary.json", "report.html", "regions.geojson", "probabilities.ome.tif"):
        assert b"Guesses on unfamiliar tissue" in (tmp_path / file).read_bytes(), file


def test_a_mask_of_the_first_scene_is_kept_and_the_others_are_found(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for rows in (["PP."], ["F."]):
            tiff.write(
                patchwork(*rows), tile=(256, 256), metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
            )
    painted = Tissue(np.tile(np.arange(84) < 28, (28, 1)).astype(np.uint8), 8)
    with nl.open_slide(tmp_path / "a.ome.tif") as slide:
        second = slide.description.scenes[1]
        boxes = np.array([[0, 0, 224, 224], [224, 0, 224, 224], [second.x, second.y, 224, 224]])
        assert extended(painted, slide).coverage(boxes).round().tolist() == [1, 0, 1]


@pytest.mark.slow
def test_a_real_node_stays_whole_and_in_plain_view(bundled, real):
    with nl.open_slide(real / "lymph-nodes/node-he.tif") as slide:
        result = nl.analyse(slide, bundled)
        mostly_tissue = find_tissue(slide).coverage(result.boxes) > 0.5
    assert (result.call, result.findings.verdict.probabilities, result.details) == ("unfamiliar", None, [])
    assert (result.answer.count("."), "Retrain" in result.answer) == (1, True)
    assert round((result.faults[mostly_tissue] > 0).mean(), 3) <= 0.004  # As in docs/tissue.md.
    assert not tile_colours(result)[~result.is_judged, 3].any()
    assert not result.is_judged[result.is_fat].any()


@pytest.mark.parametrize(
    ("probabilities", "ending"),
    [([0.48, 0.52], "nearly a tie with FL."), ([0.1, 0.9], "however sure it is."), ([0.7, 0.3], "%).")],
)
def test_a_leaning_says_why_it_is_not_named(probabilities, ending):
    verdict = Verdict(
        -1, np.array(probabilities), evidence=Evidence(leaned=(40, 9), right=(40, 8)), nameable=(0,)
    )
    assert record_text(verdict, ("FL", "MCL")).endswith(ending)


@pytest.fixture(scope="module")
def fat(real):
    """Twelve tiles of a real node's fat."""
    with nl.open_slide(real / "lymph-nodes/node-he.tif") as slide:
        result = nl.analyse(slide, nl.load_model(), region=shapely.box(7200, 1600, 8200, 2400))
        boxes = result.boxes[result.is_fat & ~result.is_edge][:12]
        return [slide.read(Box(*box)).pixels for box in boxes.tolist()]


@pytest.mark.slow
def test_fat_casts_no_vote_and_is_taught_only_as_a_class_of_its_own(fat, drawn_model, linear_start, cases):
    fatty = nl.Slide.from_array(np.hstack([patchwork("PP"), *fat[:4], patchwork(".")]))
    result = nl.analyse(fatty, drawn_model)
    assert result.is_fat.tolist() == [False] * 2 + [True] * 4
    assert (result.findings.shares["Paracortex"], result.describe_tile(3)) == (1, "Fat: it casts no vote")

    samples = [*nl.read_data(cases), nl.Sample(fatty, "Paracortex", "fatty")]
    model = nl.train(samples, linear_start, keep_old_data=False)
    assert (model.card.tiles, "4 tiles of fat" in " ".join(model.card.notes)) == ((24, 26), True)
    adipose = nl.Sample(nl.Slide.from_array(np.hstack([*fat, patchwork(".")])), "Adipose")
    result = nl.analyse(fatty, nl.train([adipose], drawn_model))
    assert [result.classes[n] for n in result.leading[result.is_judged]][1:3] == ["Paracortex", "Adipose"]
    assert result.answer.startswith("Uncertain, leaning to Paracortex")


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["tiles", "pooled"])
def test_a_diagnosis_whose_slides_are_mostly_fat_is_not_a_word_for_fat(fat, linear_start, cases, learner):
    row = np.hstack([*fat, fat[0], patchwork(".")])
    node = nl.Slide.from_array(np.vstack([patchwork("S" * 13 + ".", "S" * 13 + "."), *[row] * 3]))
    start = replace(linear_start, recipe=linear_start.recipe.model_copy(update={"learner": learner}))
    model = nl.train([*nl.read_data(cases), nl.Sample(node, "Reactive", "node")], start, keep_old_data=False)
    result = nl.analyse(node, model)
    assert result.is_fat.sum() > len(result) / 2
    assert not result.is_judged[result.is_fat].any()
    assert set(result.leading[result.is_judged]) == {model.classes.index("Reactive")}


def test_a_nia_field_leans_with_its_evidence_wherever_it_is_shown(bundled, real, tmp_path):
    slide = nl.open_slide(real / "nia/FL/sj-05-1881-R1_019.jpg")
    result = nl.analyse(slide, bundled)
    summary = nl.write_result(slide, bundled, result, tmp_path, report=True, gradcam=True)
    counts = summary["evidence"]["FL"]
    assert result.answer.startswith("Uncertain, leaning to FL")
    assert (
        f"Of {counts['leaned']} unseen cases that leaned to FL, {counts['right']} were FL"
        in summary["message"]
    )
    assert (CHANCE in summary["message"], summary["model"]["validated"]) == (True, False)
    for path in (*tmp_path.glob("*.tif"), tmp_path / "report.html", tmp_path / "regions.geojson"):
        assert CHANCE.encode() in path.read_bytes(), path.name
