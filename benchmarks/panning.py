"""How long the window takes over each step of a pan, in plain napari, from a quick disk and a slow one.

xvfb-run -s "-screen 0 1366x768x24" python benchmarks/panning.py DATA/lymph-nodes
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import napari
import numpy as np
from qtpy.QtWidgets import QApplication

from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.viewer.plugin.assembly import Plugin, plugin_for

STEPS, STEP_PIXELS, SLOW_READ_SECONDS = 100, 12, 0.5


def settle(plugin: Plugin) -> None:
    until = time.monotonic() + 1
    while time.monotonic() < until:
        QApplication.processEvents()
        time.sleep(0.005)
        until = time.monotonic() + 1 if plugin.workspace.jobs.busy else until


def pan(plugin: Plugin) -> dict[str, int]:
    camera, steps = plugin.canvas.camera, []
    assert camera.field
    camera.show(camera.field.centred_on((2500, 3500)))
    plugin.navigate.objectives.choose(10)
    settle(plugin)
    for _ in range(STEPS):
        start, field = time.perf_counter(), camera.field
        camera.show(field.centred_on(field.centre + field.axes @ (STEP_PIXELS, 0)))
        QApplication.processEvents()
        steps.append(1000 * (time.perf_counter() - start))
        time.sleep(0.01)
    return {"median ms": round(np.median(steps)), "longest ms": round(max(steps))}


def main(folder: Path) -> None:
    viewer, read = napari.Viewer(), Slide.read
    viewer.window.resize(1366, 740)
    plugin = plugin_for(viewer)
    for name in ("node-cytokeratin.tif", "node-he.tif"):
        viewer.open(str(folder / name), plugin="napari-lymphoma")
        settle(plugin)

    def slowly(*arguments: Any) -> Any:
        time.sleep(SLOW_READ_SECONDS)
        return read(*arguments)

    for panes in (1, 2):
        for disk, reader in (("quick", read), ("slow", slowly)):
            Slide.read = reader
            print(json.dumps({"panes": panes, "disk": disk} | pan(plugin)))
        Slide.read = read
        plugin.compare.arranging.add(plugin.workspace.slides.all[0].identity)
        settle(plugin)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["NAPARI_LYMPHOMA_HOME"] = home
        main(Path(sys.argv[1]))
