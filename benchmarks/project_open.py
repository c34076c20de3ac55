"""How long a project of many slides takes to open: in Python, and in the window up to a drawn list.

python benchmarks/project_open.py WORK_FOLDER [--slides 500]

The slides are small drawn images, since opening a project reads none of them. Each has a case, a stain,
a diagnosis, a note, a label and the bundled model's result. The window needs a display.
"""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image

import napari_lymphoma as nl
from napari_lymphoma.slides.synthetic import COMPARTMENTS, draw_cells

REPEATS, STEPS = 5, 12


def make_project(work: Path, count: int) -> Path:
    project, pixels = (
        nl.open_project(work / "project", create=True),
        draw_cells(COMPARTMENTS["Sinus"], 224, 224, 0),
    )
    (work / "slides").mkdir(exist_ok=True)
    for n in range(len(project.slides()), count):
        Image.fromarray(np.roll(pixels, divmod(n, 224), (0, 1))).save(path := work / f"slides/{n}.png")
        (entry,) = project.add([path])
        project.describe(entry, case=f"case {n // 3}", stain="H&E", diagnosis="FL", note="To be discussed")
        project.labels.edit(entry.identity, [nl.Annotation(shapely.box(0, 0, 99, 99), "FL")])
        with project.open(entry) as slide:
            project.analyse(slide)
    return project.folder


def in_python(folder: Path) -> float:
    start = time.perf_counter()
    nl.open_project(folder).cases()
    return time.perf_counter() - start


def _rest(dock: Any) -> None:
    from qtpy.QtWidgets import QApplication

    while dock.plugin.workspace.jobs.busy:
        QApplication.processEvents()
        time.sleep(0.001)


def in_the_window(folder: Path, count: int) -> tuple[list[float], list[float]]:
    """Seconds for Project > Open, with every slide's file looked for; and for each Next, with its map."""
    import napari

    from napari_lymphoma.viewer.plugin.launch import open_docks

    viewer = napari.Viewer()
    dock, seconds = open_docks(viewer, front="Cases")["Cases"], []
    for target, rows in [(None, 0), (folder, count)] * REPEATS:
        start = time.perf_counter()
        dock.plugin.cases.managing.open(target)
        _rest(dock)
        assert dock.panel.list.count() == rows
        dock.repaint()
        seconds += [time.perf_counter() - start] * (rows > 0)
    steps = []
    for _ in range(STEPS):
        start = time.perf_counter()
        dock.plugin.cases.browsing.next()
        _rest(dock)
        steps.append(time.perf_counter() - start)
    viewer.close()
    return seconds, steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--slides", type=int, default=500)
    options = parser.parse_args()
    os.environ["NAPARI_LYMPHOMA_HOME"] = str(options.work / "home")
    folder = make_project(options.work, options.slides)
    print("In Python, s:", np.round([in_python(folder) for _ in range(REPEATS)], 3))
    opening, stepping = in_the_window(folder, options.slides)
    print("In the window, s:", np.round(opening, 3))
    print("To the next slide, s:", np.round(stepping, 3))


if __name__ == "__main__":
    main()
