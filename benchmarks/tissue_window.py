"""How soon a tissue map follows a stroke, in a real window with an empty cache.

    xvfb-run python benchmarks/tissue_window.py DATA/lymph-nodes/node-he.tif [--whole]

The first two strokes are made the moment that Map tissue is chosen, so nothing has been prepared. A time
runs from the end of a stroke until the canvas has drawn the new map over all of the view. The view is a
field of 2 mm, or with --whole the whole slide.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from node_regions import STROKES, annotations

from napari_lymphoma.analysis.tissue_map.cells import PENDING
from napari_lymphoma.analysis.tissue_map.heat import cells_in
from napari_lymphoma.slides.source import Box

FIELD = Box(2800, 800, 4000, 2700)
FIRST = (0, 2)


def seconds_until(is_done: Callable[[], object]) -> float:
    from qtpy.QtCore import QEventLoop, QTimer

    start, loop, timer = time.perf_counter(), QEventLoop(), QTimer(interval=10)
    timer.timeout.connect(lambda: is_done() and loop.quit())
    timer.start()
    loop.exec()
    return time.perf_counter() - start


def main(path: str, whole: bool) -> None:
    import napari

    from napari_lymphoma.viewer.canvas.qt_window import gl_canvas
    from napari_lymphoma.viewer.plugin.assembly import plugin_for
    from napari_lymphoma.viewer.plugin.launch import open_docks
    from napari_lymphoma.viewer.state.purpose import MAP_TISSUE

    viewer = napari.Viewer()
    open_docks(viewer, "Retrain")
    viewer.window.resize(1366, 740)
    plugin = plugin_for(viewer)
    workspace, camera, tissue = plugin.workspace, plugin.canvas.camera, plugin.retrain.tissue
    viewer.open(path, plugin="napari-lymphoma")
    seconds_until(lambda: workspace.slides.active and not workspace.jobs.busy)
    state = workspace.slides.active
    camera.look_at(state.slide.bounds if whole else FIELD, 1)
    rested = time.perf_counter() + 2
    seconds_until(lambda: time.perf_counter() > rested)

    on_screen: list[Any] = [None]
    gl_canvas(viewer).frameSwapped.connect(lambda: on_screen.append(tissue.layer.drawn))

    def view_is_mapped() -> bool:
        found = on_screen[-1]
        return found and not (found.found[cells_in(np.array([camera.view]), found)] == PENDING).any()

    strokes, start = annotations(STROKES), time.perf_counter()
    workspace.purpose.choose(MAP_TISSUE)
    seconds_until(lambda: workspace.labelling.store)
    workspace.labelling.edit(state, [strokes[n] for n in FIRST])
    seconds_until(view_is_mapped)
    print(f"First map of the view: {time.perf_counter() - start:.1f} s")
    seconds_until(lambda: state.mapped)
    print(f"The whole slide, with its areas: {time.perf_counter() - start:.1f} s")

    later = []
    for stroke in (stroke for n, stroke in enumerate(strokes) if n not in FIRST):
        seconds_until(lambda: not workspace.jobs.busy)
        before = on_screen[-1].about.card.identity

        def is_new(before: str = before) -> bool:
            about = on_screen[-1].about
            return about.card.identity != before and (about.complete or not whole)

        workspace.labelling.edit(state, [stroke])
        later.append(seconds_until(is_new))
    print(f"Each of {len(later)} later strokes: median {np.median(later):.2f} s, longest {max(later):.2f} s")
    seconds_until(lambda: not workspace.jobs.busy)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["NAPARI_LYMPHOMA_HOME"] = home
        main(sys.argv[1], "--whole" in sys.argv)
