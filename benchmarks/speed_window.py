"""For speed.py: how long the GUI thread stalls while a slide of 100,000 tiles is worked on.

The slide is analysed for real for 20 seconds. Encoding it all would take half an hour on two cores,
so the features found by then are copied over the rest of the cache before the run that completes it.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import napari_lymphoma as nl

TICK_MS = 10


def fill_cache(state: Any, model: nl.Model) -> None:
    grid, rng = state.result.grid, np.random.default_rng(0)
    with model.extractor.cache(state.slide.revision, grid.tile_width, grid.tile_height) as cache:
        known = np.array(cache.get([(x, y, 0) for x, y in grid.windows(state.result.boxes)[:, :2].tolist()]))
        keys = [(x, y, 0) for x, y in grid.windows(grid.boxes(grid.positions()))[:, :2].tolist()]
        rows = known[rng.integers(len(known), size=len(keys))]
        cache.put(keys, rows * rng.normal(1, 0.01, rows.shape))


def main(path: str) -> None:
    import napari
    from qtpy.QtCore import QEventLoop, QTimer

    from napari_lymphoma.viewer.plugin.assembly import plugin_for
    from napari_lymphoma.viewer.plugin.launch import open_docks

    viewer = napari.Viewer()
    docks = open_docks(viewer)
    analyse, explore = docks["Analyse"].panel, docks["Explore"].panel
    viewer.window.resize(1366, 740)
    plugin = plugin_for(viewer)
    workspace = plugin.workspace

    drawing = [0.0]
    """The time that napari has spent in drawing its canvas, which here is done in software."""
    draws = viewer.window._qt_viewer.canvas.events.draw
    draws.connect(lambda event: drawing.append(drawing.pop() - time.perf_counter()), position="first")
    draws.connect(lambda event: drawing.append(drawing.pop() + time.perf_counter()), position="last")

    def stalls(action: Callable[[], object], limit: float = 900) -> dict[str, float]:
        """In a real event loop. Without one, napari's busy sign is never removed, and redraws the window."""
        ticks, loop, timer = [(time.perf_counter(), drawing[0])], QEventLoop(), QTimer(interval=TICK_MS)

        def tick() -> None:
            ticks.append((time.perf_counter(), drawing[0]))
            if ticks[-1][0] - ticks[0][0] >= (limit if workspace.jobs.busy else 1):
                loop.quit()

        timer.timeout.connect(tick)
        QTimer.singleShot(0, action)
        timer.start()
        loop.exec()
        timer.stop()
        whole, of_drawing = np.diff(ticks, axis=0).T * 1000
        return {
            "seconds": round(whole.sum() / 1000, 1),
            "longest ms": round(whole.max()),
            "longest ms, less napari's drawing": round((whole - of_drawing).max()),
            "of those, over 100 ms": int((whole - of_drawing > 100).sum()),
        }

    stalls(lambda: viewer.open(path, plugin="napari-lymphoma"))
    state = workspace.slides.active
    found = {
        "one redraw of the slide": stalls(plugin.canvas.slides.layer_of(state).refresh),
        "analysing": stalls(analyse.start.click, 20),
    }
    stalls(analyse.progress.cancel.click)
    model = workspace.models.model
    fill_cache(state, model)
    stalls(analyse.start.click)
    other = replace(model, card=model.card.model_copy(update={"identity": "0" * 32}))
    state.project.models.add(other)
    stalls(workspace.catalogue.refresh)
    found["recolouring"] = stalls(lambda: workspace.models.choose(other.card.identity, state))
    docks["Explore"].parent().raise_()
    found["t-SNE"] = stalls(explore.cloud.plot.click)
    print(json.dumps({"tiles": len(explore.cloud.cloud.points), **found}))
    viewer.close()


if __name__ == "__main__":
    main(sys.argv[1])
