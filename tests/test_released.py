"""The examples in the docs of 0.1.0, word for word. They must go on working, so never edit one."""

import csv
import json
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import LINEAR, patchwork, write_cases, write_tiff

import napari_lymphoma as nl
from napari_lymphoma.cli import commands
from napari_lymphoma.cli.main import main
from napari_lymphoma.features.specs import Schedule

ANALYSING = """
import napari_lymphoma as nl

with nl.open_slide("slide.tif") as slide:  # mpp=0.25 would override the file's pixel size
    model = nl.load_model("default")
    result = nl.analyse(slide, model)
    print(result.headline, result.counts())
    print(result.boxes[0], result.probabilities[0])  # x, y, width, height in level-0 pixels
    heat = nl.tile_heatmaps(slide, model, result.boxes[:1])  # tile x class x Y x X
    nl.write_result(slide, model, result, "results/slide", report=True)
"""

TRAINING = """
samples = nl.read_data("cases")  # or a list of nl.Sample(path, label, case)
recipe = nl.make_recipe("linear", base="default", classifiers=[{"kind": "logistic"}], folds=3)
nl.save_model(nl.train(samples, recipe, name="mine"), "mine.lymphoma")
nl.write_evaluation(nl.evaluate_recipe(samples, recipe), "report")
nl.predict(["slide.tif"], "results", "mine.lymphoma")
"""

RECIPE = """
base = "default"
tiling = { size = 256, mpp = 1.0 }
augmentation = { kind = "turns", copies = 3 }
encoders = [{ kind = "timm", name = "efficientnet_b0.ra_in1k", components = 64 }]
classifiers = [{ kind = "svm", search = { C = [0.1, 1.0, 10.0] } }, { kind = "logistic" }]
"""

PUBLIC_NAMES = """
Annotation LymphomaError Model Recipe Sample Slide TileMap analyse evaluate_model evaluate_recipe
load_model load_recipe make_recipe open_slide predict read_annotations read_data save_model
tile_heatmaps train write_evaluation write_result
"""


def run(line):
    program, *arguments = shlex.split(line)
    assert (program, main(arguments)) == ("napari-lymphoma", 0)


def read_json(path):
    return json.loads(Path(path).read_text("utf-8"))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def few_cases():
    """Five cases of each of two classes, a tile a case, in `cases`."""
    return write_cases(Path("cases"), count=5, size=224)


@pytest.fixture
def lighter_training(monkeypatch, linear_start):
    """What a command names, with one quick classifier and one step of learning.

    The built-in recipes' own classifiers are trained in tests/training.
    """
    load_recipe, load_model = nl.load_recipe, nl.load_model

    def lighter_recipe(name):
        recipe = load_recipe(name)
        encoders = tuple(
            spec.model_copy(update={"schedule": Schedule(epochs=1, max_steps=1)})
            if spec.kind == "autoencoder"
            else spec
            for spec in recipe.encoders
        )
        lighter = {"encoders": encoders, "classifiers": LINEAR, "combiner": None, "folds": 2}
        return recipe.model_copy(update=lighter)

    monkeypatch.setattr(nl, "load_recipe", lighter_recipe)
    monkeypatch.setattr(
        nl, "load_model", lambda name: linear_start if name == "default" else load_model(name)
    )


def test_the_public_names():
    assert [name for name in PUBLIC_NAMES.split() if not (name in nl.__all__ and hasattr(nl, name))] == []


def test_analysing_in_python():
    write_tiff("slide.tif", patchwork("FP"))
    names = {}
    exec(ANALYSING, names)
    assert names["result"].boxes.tolist() == [[0, 0, 224, 224], [224, 0, 224, 224]]
    assert (names["result"].probabilities.shape, names["heat"].shape[:2]) == ((2, 3), (1, 3))
    assert read_json("results/slide/summary.json")["slide"] == "slide.tif"
    assert Path("results/slide/report.html").exists()


@pytest.mark.slow
@pytest.mark.download
@pytest.mark.usefixtures("few_cases", "exported_default_encoder")
def test_training_in_python():
    write_tiff("slide.tif", patchwork("FP"))
    exec(TRAINING, {"nl": nl})
    assert read_json("results/slide.tif/summary.json")["model"]["name"] == "mine"
    assert read_json("report/metrics.json")["split"] == "case"


def test_a_recipe_file():
    Path("mine.toml").write_text(RECIPE)
    recipe = nl.load_recipe("mine.toml")
    assert (recipe.tiling.size, recipe.augmentation.copies, recipe.encoders[0].components) == (256, 3, 64)
    assert [spec.search for spec in recipe.classifiers] == [{"C": [0.1, 1, 10]}, {}]


def test_predict(drawn_model_file):
    shutil.copy(drawn_model_file, "mine.lymphoma")
    Path("slides").mkdir()
    write_tiff("slides/a.tif", patchwork("F"))
    write_tiff("b.tif", patchwork("P"))
    Path("list.txt").write_text("b.tif\n")
    run("napari-lymphoma predict slides/ list.txt --out results --model mine.lymphoma --gradcam")
    with Path("results/cohort.csv").open(encoding="utf-8") as table:
        assert [row["status"] for row in csv.DictReader(table)] == ["done", "done"]
    assert sorted(path.parent.name for path in Path("results").glob("*/gradcam.ome.tif")) == [
        "a.tif",
        "b.tif",
    ]


@pytest.mark.slow
@pytest.mark.usefixtures("few_cases", "lighter_training")
@pytest.mark.parametrize(
    ("line", "encoder", "classes"),
    [
        ("napari-lymphoma train cases --out mine.lymphoma --recipe cae-stack", "autoencoder", set()),
        ("napari-lymphoma train cases --out mine.lymphoma --from default", "timm", {"CLL", "FL", "MCL"}),
    ],
    ids=["a recipe", "the bundled model"],
)
def test_train(line, encoder, classes):
    run(line)
    model = nl.load_model("mine.lymphoma")
    assert model.recipe.encoders[0].kind == encoder
    assert set(model.card.classes) == classes | {"Follicle", "Paracortex"}


@pytest.mark.slow
@pytest.mark.download
@pytest.mark.usefixtures("few_cases", "lighter_training", "exported_default_encoder")
def test_evaluate_a_recipe():
    run("napari-lymphoma evaluate cases --out report --recipe default --split case")
    metrics = read_json("report/metrics.json")
    assert (metrics["split"], list(metrics["levels"])) == ("case", ["tile", "image", "case"])


def test_evaluate_a_model(drawn_model_file):
    shutil.copy(drawn_model_file, "mine.lymphoma")
    for kind in ("Follicle", "Paracortex"):
        Path("other-cases", kind).mkdir(parents=True)
        write_tiff(f"other-cases/{kind}/a.tif", patchwork(kind[0]))
    run("napari-lymphoma evaluate other-cases --model mine.lymphoma --out report")
    assert read_json("report/metrics.json")["levels"]["image"]["ensemble"]["accuracy"]["value"] == 1
    assert Path("report/report.html").exists()


def test_info_on_a_slide(capsys):
    write_tiff("slide.svs", patchwork("FP"), None, description="Aperio Image\n|MPP = 0.25", metadata=None)
    run("napari-lymphoma info slide.svs")
    assert "Levels: 448 x 224\nPixel size: 0.25" in capsys.readouterr().out


def test_fetch_shows_the_licence_and_then_downloads(monkeypatch, tmp_path, capsys):
    def download(name, **options):
        asked.append((name, "non-commercial licence" in capsys.readouterr().out))
        for file_name in ("config.json", "model.safetensors"):
            (tmp_path / file_name).touch()
        return tmp_path

    asked = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    run("napari-lymphoma fetch owkin/phikon")
    assert asked == [("owkin/phikon", True)]


def test_view_is_given_the_slide(monkeypatch):
    """The window itself is opened by this command in test_privacy.py."""
    given = []
    monkeypatch.setattr(commands, "view", lambda files, **_: given.extend(files))
    run("napari-lymphoma view slide.svs")
    assert given == [Path("slide.svs")]
