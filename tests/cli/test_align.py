import json
from pathlib import Path

import numpy as np
import pytest
from helpers import write_tiff
from made_sections import restained, section

import napari_lymphoma as nl
from napari_lymphoma.cli.main import main


@pytest.fixture(autouse=True)
def _beside_a_slide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tiff(tmp_path / "he.tif", section(0), mpp=4)


@pytest.fixture
def run(capsys):
    """Returns the exit status, what was printed, and the errors."""
    return lambda moving, out: (main(["align", "he.tif", moving, "--out", out]), *capsys.readouterr())


def test_the_file_has_the_matrix_from_fixed_to_moving(run):
    pixels, matrix = restained(section(0), 40, flipped=True, zoom=0.5)
    write_tiff(Path("cd20.tif"), pixels, mpp=8)
    status, printed, _ = run("cd20.tif", "new/pair.json")
    assert status == 0 and "flipped left to right and turned 40 degrees clockwise" in printed
    content = json.loads(Path("new/pair.json").read_text())
    assert content["aligned"] is True and content["format_version"] == 1
    assert np.array(content["matrix"]) @ (235, 250, 1) == pytest.approx(matrix @ (235, 250, 1), abs=1)
    assert nl.load_alignment("new/pair.json").is_matched([(235, 250)]).all()


def test_not_aligned_is_an_answer(run):
    write_tiff(Path("glass.tif"), np.full((300, 300, 3), 240, np.uint8))
    status, printed, _ = run("glass.tif", "pair.json")
    content = json.loads(Path("pair.json").read_text())
    assert status == 0 and f"Not aligned. {content['reason']}" in printed
    assert content["aligned"] is False and content["matrix"] == np.eye(3).tolist()


def test_an_unreadable_slide_is_an_error(run):
    Path("broken.tif").write_text("not a slide")
    status, _, errors = run("broken.tif", "pair.json")
    assert status == 1 and "broken.tif" in errors and not Path("pair.json").exists()


@pytest.mark.parametrize(("out", "problem"), [("new/../he.tif", "one of the slides"), (".", "is a folder")])
def test_out_may_not_be_a_slide_or_a_folder(run, out, problem):
    before = Path("he.tif").read_bytes()
    status, _, errors = run("he.tif", out)
    assert status == 1 and problem in errors and Path("he.tif").read_bytes() == before
