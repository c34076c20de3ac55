import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import patchwork, write_tiff

import napari_lymphoma as nl
from napari_lymphoma.base.errors import CancelledError
from napari_lymphoma.batch import backlog
from napari_lymphoma.project.project import Project
from napari_lymphoma.project.results import result_path
from napari_lymphoma.slides.tissue import Tissue


@pytest.fixture
def model(drawn_model):
    return drawn_model.card.identity


@pytest.fixture
def project(tmp_path, drawn_model, model):
    """Three slides, which all wait."""
    made = nl.open_project(tmp_path / "study", create=True)
    made.add([write_tiff(tmp_path / f"{n}.tif", patchwork("FF", seed=n)) for n in range(3)])
    made.models.add(drawn_model)
    assert enqueue_all(made, model) == 3
    return made


@pytest.fixture
def analysed(monkeypatch):
    """The name of each slide as its analysis starts."""
    names, analyse = [], Project.analyse

    def noting(project, slide, *arguments, **options):
        names.append(slide.name)
        return analyse(project, slide, *arguments, **options)

    monkeypatch.setattr(Project, "analyse", noting)
    return names


def enqueue_all(project, model):
    return backlog.enqueue(project, [entry.identity for entry in project.slides()], model)


def answered(project, model):
    return [bool(entry.answer(model)) for entry in project.slides()]


def stored(project, model, n):
    with project.open(project.slides()[n]) as slide:
        return project.result(slide, model)


def stop_at(stage, error):
    def progress(step):
        if step.stage == stage:
            raise error

    return progress


def once_at(stage, action):
    actions = [action]
    return lambda step: step.stage == stage and actions and actions.pop()()


def test_each_slide_is_analysed_with_its_pixel_size_and_mask(project, model):
    scaled, masked, _ = entries = project.slides()
    project.describe(scaled, mpp=0.52)
    project.save_mask(masked, Tissue(np.array([[1, 0]], np.uint8), 224))
    changes = []
    backlog.work_through(project, on_change=changes.append)
    assert changes == [*(entry.identity for entry in entries), None]
    assert stored(project, model, 0).about.scale.x == 0.52
    assert (len(stored(project, model, 1)), len(stored(project, model, 2))) == (1, 2)
    assert enqueue_all(project, model) == 0
    result_path(project.slide_folder(scaled), model, True).unlink()
    assert enqueue_all(project, model) == 1


def test_cancelling_is_no_crash_and_the_rest_is_resumed(project, model, analysed):
    for stage in ("Slide 2 of 3", "Slide 1 of 2", "Slide 1 of 2"):
        with pytest.raises(CancelledError):
            backlog.work_through(project, progress=stop_at(f"{stage}: analysing", CancelledError))
    assert answered(project, model) == [True, False, False]
    backlog.work_through(nl.open_project(project.folder))
    assert (answered(project, model), analysed.count("0.tif")) == ([True] * 3, 1)


@pytest.mark.slow
def test_a_killed_run_is_resumed(project, model, analysed):
    code = (
        "import os, sys, napari_lymphoma as nl; from napari_lymphoma.batch import backlog;"
        "die = lambda step: step.stage == 'Slide 2 of 3: analysing' and os._exit(9);"
        "backlog.work_through(nl.open_project(sys.argv[1]), progress=die)"
    )
    assert subprocess.run([sys.executable, "-c", code, project.folder]).returncode == 9
    backlog.work_through(project)
    assert (answered(project, model), analysed) == ([True] * 3, ["1.tif", "2.tif"])


def test_a_slide_that_stops_the_program_twice_is_passed_over(project, model):
    # Nothing catches SystemExit, so it leaves the project as a crash would.
    for _ in range(2):
        with pytest.raises(SystemExit):
            nl.predict([project], model=model, progress=stop_at("Slide 1 of 3: analysing", SystemExit))
    first, *rest = nl.predict([project], model=model)
    assert "stopped twice" in first.error
    assert [each.status for each in rest] == ["analysed"] * 2
    assert [each.status for each in nl.predict([project], model=model)] == ["analysed", "skipped", "skipped"]


def test_a_missing_slide_fails_alone_and_its_problem_ends_when_it_is_found(project, model, tmp_path):
    moved = (tmp_path / "1.tif").rename(tmp_path / "moved.tif")
    backlog.work_through(project)
    assert (answered(project, model), backlog.waiting(project)) == ([True, False, True], [])
    assert "no longer at" in project.slides()[1].problem
    assert project.add([moved])[0].problem == ""


def test_a_slide_whose_pixel_size_changes_meanwhile_is_analysed_again(project, model):
    change = once_at("Slide 1 of 3: analysing", lambda: project.describe(project.slides()[0], mpp=0.52))
    backlog.work_through(project, progress=change)
    assert stored(project, model, 0).about.scale.x == 0.52


def test_a_slide_that_is_removed_meanwhile_stays_removed(project, model):
    entry = project.slides()[0]
    backlog.work_through(project, progress=once_at("Slide 1 of 3: analysing", lambda: project.remove(entry)))
    assert answered(project, model) == [True, True]
    assert not project.slide_folder(entry).exists()


def test_a_second_worker_is_refused_and_changes_nothing(project, model, analysed):
    def second():
        other, before = nl.open_project(project.folder), project.slides()
        for action in (backlog.work_through, lambda each: nl.predict([each], model="default")):
            with pytest.raises(nl.LymphomaError, match="already analysing"):
                action(other)
        assert project.slides() == before
        analysed.append("refused")

    backlog.work_through(project, progress=once_at("Slide 2 of 3: opening", second))
    assert analysed == ["0.tif", "refused", "1.tif", "2.tif"]


def test_a_wrong_device_is_not_blamed_on_the_slides(project):
    with pytest.raises(nl.LymphomaError, match="tpu"):
        backlog.work_through(project, "tpu")
    assert len(backlog.waiting(project)) == 3
    backlog.clear(project)
    assert backlog.waiting(project) == []


def test_a_rerun_mends_a_damaged_result_and_notices_an_edited_file(project, model, tmp_path, monkeypatch):
    # As for files too large to hash whole, whose revision holds their time.
    def content(path, given):
        return f"slide{path.stem}", f"slide{path.stem}-{path.stat().st_mtime_ns}"

    monkeypatch.setattr("napari_lymphoma.slides.opening.content_identity", content)
    for entry in project.slides():
        project.remove(entry)
    first, *_ = project.add(sorted(tmp_path.glob("*.tif")))
    nl.predict([project], model=model)
    result_path(project.slide_folder(first), model, True).write_text("cut")
    os.utime(tmp_path / "1.tif", (1, 1))
    assert [each.status for each in nl.predict([project], model=model)] == ["analysed", "analysed", "skipped"]
