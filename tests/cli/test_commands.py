import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import TWO_STROKES, patchwork, write_strokes, write_tiff
from made_nuclei import ki67
from made_sections import restained, section

import napari_lymphoma as nl
from napari_lymphoma.cli import commands
from napari_lymphoma.cli.main import _parser, main
from napari_lymphoma.features.cache import FeatureCache

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK = """
folds = 2
encoders = [{ kind = "handcrafted", components = 4 }]
classifiers = [{ kind = "logistic" }, { kind = "svm" }]
"""


def run(*arguments):
    return main(list(map(str, arguments)))


def test_train_info_predict(cases, drawn_model_file, tmp_path, capsys):
    assert run("train", cases, "--from", drawn_model_file, "--forget", "--out", tmp_path / "mine.bin") == 0
    assert run("info", tmp_path / "mine.bin") == 0
    assert capsys.readouterr().out.count("100% of images right on 12 unseen cases") == 2
    slide = write_tiff(tmp_path / "a.tif", patchwork("FF", "FF"))
    assert run("predict", slide, "--out", tmp_path, "--model", tmp_path / "mine.bin", "--gradcam") == 0
    promised = {"tiles.csv", "summary.json", "regions.geojson", "overview.png", "gradcam.ome.tif"}
    assert promised <= {path.name for path in (tmp_path / "a.tif (2)").iterdir()}


def test_faults_are_one_sentence_and_a_status(tmp_path, capsys):
    (tmp_path / "a.svs").touch()
    assert run("info", tmp_path / "a.svs") == 1
    assert capsys.readouterr().err == "Cannot open a.svs: the file is empty.\n"
    assert run("predict", tmp_path / "a.svs", "--out", tmp_path / "out") == 1
    assert run("predict", tmp_path / "a.svs", "--out", tmp_path / "out", "--device", "tpu") == 1
    assert "no device 'tpu'" in capsys.readouterr().err


def test_listings(capsys):
    assert [run("recipes"), run("info"), run("info", "default")] == [0] * 3
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("cae-stack", "Devices", "29 unseen cases"))


def test_the_cache_is_shown_and_cleared_only_on_request(capsys):
    with FeatureCache("slide") as store:
        store.put([(0, 0, 0)], np.ones((1, 2**18)))  # 1 MB
    assert [run("cache"), run("cache", "--clear")] == [0, 0]
    assert re.findall(r"Feature cache: (\S+) MB", capsys.readouterr().out) == ["1.0", "0.0"]
    with FeatureCache("slide") as store:
        assert store.count() == 0


@pytest.mark.parametrize("has_cases", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_evaluate(cases, tmp_path, has_cases):
    data = shutil.copytree(
        cases, tmp_path / "data", ignore=None if has_cases else shutil.ignore_patterns("*.csv")
    )
    (tmp_path / "quick.toml").write_text(QUICK)
    assert run("evaluate", data, "--recipe", tmp_path / "quick.toml", "--out", tmp_path / "out") == 0
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["split"] == ("case" if has_cases else "image")
    assert list(metrics["levels"]) == ["tile", "image", "case"][: 2 + has_cases]
    assert list(metrics["levels"]["image"]) == ["ensemble", "logistic", "SVM"]
    assert metrics["levels"]["image"]["ensemble"]["accuracy"]["value"] == 1
    first_words = (tmp_path / "out/report.html").read_text("utf-8").split("<body>")[1][:80]
    assert ("optimistic" in first_words) != has_cases


@pytest.mark.slow
def test_the_demo_falls_back_on_the_synthetic_slide(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(commands, "_has_display", lambda: False)
    monkeypatch.setenv("NAPARI_LYMPHOMA_SAMPLES", str(tmp_path))
    assert run("demo", "--out", tmp_path / "out") == 0
    assert "drawn, not tissue" in capsys.readouterr().out
    summary = json.loads((tmp_path / "out/synthetic-node.tif/summary.json").read_text("utf-8"))
    assert min(summary["uncertain_leaning_mm2"].values()) > 0.1
    mapped = json.loads((tmp_path / "out/tissue-map/synthetic-node.tif/summary.json").read_text("utf-8"))
    assert (mapped["regions"]["Follicle"]["count"], len(mapped["regions"])) == (5, 5)


@pytest.mark.slow
def test_the_demo_runs_from_a_wheel_outside_the_checkout(real, tmp_path, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size < 25e6
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    monkeypatch.setenv("NAPARI_LYMPHOMA_SAMPLES", str(real / "nia"))
    code = (
        "import napari_lymphoma.cli.commands as c, pathlib; print(c.__file__);"
        "c._has_display = lambda: False; raise SystemExit(c.demo(pathlib.Path('out')))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "site", text=True)
    assert str(tmp_path / "site") in printed
    assert "new fields of cases that the bundled model has seen" in printed
    assert len(list(tmp_path.glob("site/out/*/summary.json"))) == 6


def examples(language):
    return [
        block
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
    ]


def test_the_manuals_commands_parse():
    lines = [
        line for block in examples("sh") for line in block.splitlines() if line.startswith("napari-lymphoma ")
    ]
    assert len([_parser().parse_args(shlex.split(line, comments=True)[1:]) for line in lines]) > 8


@pytest.mark.slow
@pytest.mark.download
@pytest.mark.usefixtures("exported_default_encoder")
def test_the_manuals_python_and_recipes_run(cases, drawn_archive, two, tmp_path, monkeypatch):
    from napari_lymphoma.training.recipes import check_classifiers, load_recipe

    monkeypatch.chdir(tmp_path)
    shutil.copytree(cases, "cases")
    shutil.copytree(drawn_archive, "archive")
    write_tiff(Path("slide.tif"), patchwork("FP", "PP"))
    write_tiff(Path("he.tif"), section())
    write_tiff(Path("ki67.tif"), ki67().pixels)
    write_tiff(Path("cd20.tif"), restained(section(), degrees=40)[0])
    for block in examples("toml"):
        Path("mine.toml").write_text(block, "utf-8")
        if isinstance(recipe := load_recipe("mine.toml"), nl.Recipe):
            check_classifiers(recipe)
    shutil.copy(two, ".")
    write_strokes(Path("two.geojson"), TWO_STROKES)
    exec("\n".join(examples("python")), {})
    assert {"summary.json", "metrics.json", "mine.lymphoma"} <= {path.name for path in tmp_path.rglob("*")}


def test_the_manuals_links_lead_somewhere():
    links = [
        page.parent / link
        for page in PAGES
        for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
