import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import shapely
from helpers import TILE, TWO, TWO_STROKES, patchwork, stroke, texture, write_tiff

import napari_lymphoma as nl
from napari_lymphoma.models.tissue_map.head import TissueHead
from napari_lymphoma.training.tissue_map.scoring import held_out_scores

RECIPE = nl.load_recipe("tissue-map")


def slide_of(*rows, seed=0, change=lambda pixels: pixels):
    return nl.Slide.from_array(change(patchwork(*rows, seed=seed))).with_mpp(0.5)


def brown(pixels):
    return pixels[..., ::-1] // 2 + 60


def taught(slide, *strokes, start=RECIPE):
    return nl.train([nl.Sample(slide, annotations=strokes)], start)


def at(found, column, row):
    return found.name_at((column + 0.5) * TILE, (row + 0.5) * TILE)


def test_it_has_only_her_classes_and_says_what_was_held_out(tissue_model):
    assert tissue_model.classes == ("Follicle", "Paracortex")
    assert tissue_model.card.headline == "100% right on 4 held-out strokes; that is no test on a new slide."


def test_what_is_labelled_outside_the_mask_is_taught_and_painted_there():
    slide = slide_of("FFPP...", "FFPP...", "FFPP...")
    strokes = stroke("Follicle", 0, 0), stroke("Paracortex", 3, 1)
    assert at(nl.analyse(slide, taught(slide, *strokes)), 6, 2) is None
    found = nl.analyse(slide, taught(slide, *strokes, stroke("Glass", 5, 0)))
    assert [at(found, column, 2) for column in (0, 3, 6)] == ["Follicle", "Paracortex", "Glass"]


def test_a_stroke_that_only_spills_onto_glass_does_not_paint_it():
    slide = slide_of("FFPP...", "FFPP...", "FFPP...")
    model = taught(slide, stroke("Follicle", 0, 0), stroke("Paracortex", 2, 1, columns=2.4))
    assert at(nl.analyse(slide, model), 6, 2) is None


def test_a_dot_smaller_than_a_cell_is_taught():
    slide = slide_of("FFPP", "FFPP")
    dots = [nl.Annotation(shapely.Point(x, 225).buffer(2), name) for x, name in ((193, "a"), (705, "b"))]
    model = taught(slide, *dots)
    assert (model.card.strokes, model.card.headline[:10]) == ((1, 1), "Not scored")
    assert model.head.read(model.taught.smoothed).leading.tolist() == [0, 1]


def test_a_class_that_cannot_be_used_is_named_with_the_reason(two):
    hidden = (stroke("Twin", 1, 0), stroke("Other twin", 1, 0))
    model = taught(two, *TWO_STROKES, stroke("Far", 20, 20), *hidden)
    assert model.classes == ("Follicle", "Paracortex")
    assert set(model.card.notes) == {
        "Far is not used: its strokes lie outside the slide.",
        "Twin is not used: other classes cover its strokes.",
        "Other twin is not used: other classes cover its strokes.",
    }
    with pytest.raises(nl.LymphomaError, match="Only Follicle has strokes.*Far is not used"):
        taught(two, TWO_STROKES[0], stroke("Far", 20, 20))


def test_a_diagnosis_of_a_whole_image_never_becomes_a_class(two):
    model = nl.train([nl.Sample(two, annotations=TWO_STROKES), nl.Sample(slide_of("SS"), "FL")], RECIPE)
    assert (model.classes, model.card.notes) == (
        ("Follicle", "Paracortex"),
        ("Left out, for having no strokes: 1 image.",),
    )
    with pytest.raises(nl.LymphomaError, match="give each an `annotations` file"):
        nl.train([nl.Sample(two, "FL")], RECIPE)


def test_the_score_can_fail():
    """Two classes that are the same tissue. A score on the taught cells would be near 100%."""
    slide = nl.Slide.from_array(texture("Paracortex", 14 * TILE, 8 * TILE)).with_mpp(0.5)
    places = [(column, row) for column in range(0, 14, 2) for row in range(0, 8, 2)]
    names = np.random.default_rng(0).permutation(["a", "b"] * 14)
    (score,) = taught(
        slide, *(stroke(str(n), *place) for n, place in zip(names, places, strict=True))
    ).card.scores
    # Chance, and three standard errors of 28 strokes.
    assert (score.groups, score.accuracy < 0.5 + 3 * np.sqrt(0.25 / 28)) == (28, True)


def test_strokes_that_nearly_touch_are_held_out_together(two):
    halves = [stroke("Follicle", column, 0) for column in (0, 1)]
    (score,) = taught(two, *halves, *TWO_STROKES[2:]).card.scores
    assert (score.groups, score.untested) == (2, ("Follicle",))


@pytest.mark.parametrize(
    ("cases", "split", "groups"),
    [((None, None, None), "slides", 3), (("A", "a", "b"), "cases", 2), (("a", "a", "a"), "slides", 3)],
)
def test_with_several_slides_whole_ones_are_held_out(cases, split, groups, monkeypatch):
    slides = [slide_of(*TWO, seed=n) for n in range(3)]
    model = nl.train(
        [nl.Sample(s, case=c, annotations=TWO_STROKES) for s, c in zip(slides, cases, strict=True)], RECIPE
    )
    assert [(score.split, score.groups) for score in model.card.scores] == [(split, groups), ("strokes", 12)]

    seen, fit = [], TissueHead.fit
    monkeypatch.setattr(TissueHead, "fit", lambda c, r: seen.append(len(np.unique(c.slide))) or fit(c, r))
    held_out_scores(model)
    assert sorted(seen[:groups]) == ([1, 2] if split == "cases" else [2, 2, 2])


def test_an_unlike_slide_is_left_unpainted_until_a_few_strokes_extend_the_map(tissue_model, two):
    unlike = slide_of(*TWO, seed=1, change=brown)
    assert nl.analyse(slide_of(*TWO, seed=1), tissue_model).shares()["unfamiliar"] == 0
    found = nl.analyse(unlike, tissue_model)
    assert (found.shares()["unfamiliar"], found.headline[:19]) == (1, "Nothing is painted.")

    extended = taught(unlike, stroke("follicle", 0, 0), stroke("Paracortex", 7, 1), start=tissue_model)
    assert extended.classes == ("Follicle", "Paracortex")
    with nl.open_slide(two) as first:
        for slide in (first, unlike):
            found = nl.analyse(slide, extended)
            assert (at(found, 2, 1), at(found, 5, 0), found.shares()["unfamiliar"]) == (*extended.classes, 0)
    assert str(extended.card.scores[0]) == "0% right on 2 held-out slides (100% of their area got no class)."


def test_a_stroke_over_an_inherited_one_replaces_it(tissue_model, two):
    extended = taught(two, replace(TWO_STROKES[0], label="Other"), start=tissue_model)
    assert dict(zip(extended.classes, extended.card.strokes, strict=True)) == {
        "Follicle": 1, "Paracortex": 2, "Other": 1,
    }  # fmt: skip


def test_a_test_leaves_out_what_was_taught(tissue_model, two):
    with pytest.raises(nl.LymphomaError, match="no test of it"):
        nl.score_tissue_map([nl.Sample(two, annotations=TWO_STROKES)], tissue_model)
    regions = (stroke("Follicle", 0, 0), stroke("Sinus", 3, 0))
    score = nl.score_tissue_map([nl.Sample(slide_of("FFSS", seed=3), annotations=regions)], tissue_model)
    assert (score.split, score.right) == ("slides", {"Follicle": 1, "Sinus": 0})


def test_a_few_strokes_on_a_new_slide_weigh_as_much_as_many_on_another(two):
    samples = [
        nl.Sample(two, annotations=TWO_STROKES),
        nl.Sample(slide_of(*TWO, seed=1), annotations=(stroke("Follicle", 1, 1, inset=90),)),
    ]
    cells = nl.train(samples, RECIPE).taught
    assert sorted(np.bincount(cells.class_on_slide(), cells.weights())) == pytest.approx([0.25, 0.25, 0.5])
    assert set(cells.thinned(10).stroke) == set(cells.stroke)


def test_its_file_gives_the_same_map_and_holds_no_names(tmp_path):
    path = write_tiff(tmp_path / "secret.tif", patchwork(*TWO))
    model = nl.train([nl.Sample(path, case="secret patient", annotations=TWO_STROKES)], RECIPE)
    nl.save_model(model, tmp_path / "m")
    loaded = nl.load_model(tmp_path / "m")
    with nl.open_slide(path) as slide, zipfile.ZipFile(tmp_path / "m") as archive:
        assert (loaded.card, nl.analyse(slide, loaded).areas()) == (
            model.card,
            nl.analyse(slide, model).areas(),
        )
        assert not any(b"secret" in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda index: index["card"].update(classes=["a", "b", "c"]), "damaged"),
        (lambda index: index["recipe"].update(magnifications=[2]), "damaged"),
        (lambda index: index.update(format_version=99), "newer"),
    ],
)
def test_a_file_whose_parts_do_not_fit_is_refused(tissue_model_file, tmp_path, change, cause):
    with zipfile.ZipFile(tissue_model_file) as old, zipfile.ZipFile(tmp_path / "m", "w") as new:
        change(index := json.loads(old.read("model.json")))
        for name in old.namelist():
            new.writestr(name, json.dumps(index) if name == "model.json" else old.read(name))
    with pytest.raises(nl.LymphomaError, match=cause):
        nl.load_model(tmp_path / "m")


def test_a_recipe_is_checked():
    with pytest.raises(nl.LymphomaError, match="each must be 0.5, 1, 2, 4 or 8"):
        nl.make_recipe("odd", base="tissue-map", magnifications=[3])


@pytest.mark.parametrize("mpp", [0.5, 1, 4])
def test_other_magnifications(two, mpp):
    model = taught(two, *TWO_STROKES, start=nl.make_recipe("one", base="tissue-map", magnifications=[mpp]))
    assert (model.taught.vectors.shape[1], model.card.scores[0].accuracy) == (55 + 128, 1)


@pytest.mark.slow
@pytest.mark.download
def test_a_foundation_model_can_be_the_encoder(two, tmp_path):
    recipe = nl.make_recipe("dino", base="tissue-map:facebook/dinov2-small", magnifications=[4, 8])
    nl.save_model(taught(two, *TWO_STROKES, start=recipe), tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 1 << 20
    with nl.open_slide(two) as slide:
        found = nl.analyse(slide, nl.load_model(tmp_path / "m"))
    assert (at(found, 2, 1), at(found, 5, 0)) == ("Follicle", "Paracortex")
