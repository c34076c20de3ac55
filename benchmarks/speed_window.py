"""For speed.py: how long the GUI thread stalls while a slide of 100,000 tiles is worked on.

The slide is analysed for real for 20 seconds. Encoding it all would take half an hour on two cores,
so the features found by then are copied over the rest of the cache before the run that completes it.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import napari_lymphoma as nl


def fill_cache(document: Any, model: nl.Model) -> None:
    grid, rng = document.result.grid, np.random.default_rng(0)
    with model.extractor.cache(document.slide.revision, grid.tile_width, grid.tile_height) as cache:
        known = np.array(
            cache.get([(x, y, 0) for x, y in grid.windows(document.result.boxes)[:, :2].tolist()])
        )
        keys = [(x, y, 0) for x, y in grid.windows(grid.boxes(grid.positions()))[:, :2].tolist()]
        rows = known[rng.integers(len(known), size=len(keys))]
        cache.put(keys, rows * rng.normal(1, 0.01, rows.shape))


def main(path: str) -> None:
    os.environ["NAPARI_ASYNC"] = "1"
    import napari
    from napari_lymphoma.viewer.launch import open_docks
    from napari_lymphoma.viewer.state.session import session_for
    from qtpy.QtWidgets import QApplication

    viewer = napari.Viewer()
    analyse, explore, _ = open_docks(viewer)
    viewer.window.resize(1366, 740)
    session = session_for(viewer)

    def stalls(action: Callable[[], object], limit: float = 900) -> dict[str, int]:
        gaps, start = [], time.perf_counter()
        last = start
        action()
        while (session.busy and last - start < limit) or last - start < 1:
            QApplication.processEvents()
            time.sleep(0.002)
            gaps.append(time.perf_counter() - last)
            last += gaps[-1]
        ms = np.array(gaps) * 1000
        return {
            "seconds": round(last - start),
            "longest ms": round(ms.max()),
            "over 100 ms": int((ms > 100).sum()),
        }

    stalls(lambda: viewer.open(path, plugin="napari-lymphoma"))
    found = {
        "one redraw of the slide": stalls(session.active.layer.refresh),
        "analysing": stalls(analyse.start.click, 20),
    }
    stalls(session.analysing.task.cancel)
    model = session.models.model
    fill_cache(session.active, model)
    stalls(analyse.start.click)
    other = replace(model, card=model.card.model_copy(update={"identity": "0" * 32}))
    found["recolouring"] = stalls(lambda: session.models.use(other))
    explore.parent().raise_()
    found["t-SNE"] = stalls(explore.map.plot.click)
    print(json.dumps({"tiles": len(explore.map.cloud.points), **found}))
    viewer.close()


if __name__ == "__main__":
    main(sys.argv[1])
