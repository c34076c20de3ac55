"""How long nuclei take, and how much memory, in the window and from the command line.

xvfb-run -s "-screen 0 1366x768x24" python benchmarks/nuclei_speed.py DATA_FOLDER
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
import psutil
from mosaic import island, write_mosaic
from panning import pan, settle
from qtpy.QtWidgets import QApplication

from napari_lymphoma.viewer.plugin.assembly import Plugin, plugin_for
from napari_lymphoma.viewer.plugin.launch import open_docks

SIDES = 7, 22
"""Of the mosaics, in fields. The second has ten times the tissue."""
VIEWS = ((20, (2500, 3500)), (20, (4500, 5200)), (40, (2200, 1500)), (10, (13300, 3600)))
"""(objective, place) in the lymphoid tissue of the real node, with no block in common."""


def command(slide: Path, out: Path, *options: str) -> None:
    start, peak = time.perf_counter(), 0
    arguments = [sys.executable, "-m", "napari_lymphoma", "nuclei", slide, "--out", out, *options]
    with psutil.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.1)
    seconds, found = (
        time.perf_counter() - start,
        json.loads((out / slide.name / "nuclei.json").read_text("utf-8")),
    )
    print(
        f"{slide.name} {' '.join(options)}: {found['count']:,} nuclei in {found['area_mm2']:.1f} mm², "
        f"{seconds:.1f} s, {found['area_mm2'] / seconds:.2f} mm²/s, at most {peak >> 20} MB"
    )


def seconds_until(action: Callable[[], object], is_done: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    while not is_done():
        QApplication.processEvents()
        time.sleep(0.002)
    return time.perf_counter() - start


def until_drawn(plugin: Plugin, action: Callable[[], object]) -> float:
    """Until the figures are there, and the outlines that go with them."""
    counting, layer = plugin.nuclei.counting, plugin.nuclei.showing.layer
    before = counting.active.counts

    def is_drawn() -> bool:
        wanted = plugin.workspace.stage.nuclei_on(plugin.workspace.stage.main)
        return counting.active.counts is not before and layer.drawn and layer.drawn.overlay is wanted

    seconds = seconds_until(action, is_drawn)
    settle(plugin)
    return seconds


def window(node: Path, large: Path) -> None:
    viewer = napari.Viewer()
    viewer.window.resize(1366, 740)
    plugin = plugin_for(viewer)
    open_docks(viewer, "Nuclei")
    camera, counting = plugin.canvas.camera, plugin.nuclei.counting
    viewer.open(str(node), plugin="napari-lymphoma")
    settle(plugin)
    for power, place in VIEWS:
        plugin.navigate.objectives.choose(power)
        camera.show(camera.field.centred_on(place))
        settle(plugin)
        print(f"A view at {power}x: {until_drawn(plugin, counting.count_view):.2f} s")

    viewer.open(str(large), plugin="napari-lymphoma")
    settle(plugin)
    print("Panning before a count:", pan(plugin))
    counting.set_stain("dab")
    counting.count_whole()
    settle(plugin)
    print(f"Panning among {counting.active.shown.nuclei.count:,} nuclei:", pan(plugin))
    plugin.navigate.objectives.choose(20)
    settle(plugin)
    moves = [
        until_drawn(plugin, lambda n=n: counting.set_threshold(threshold=n / 100)) for n in range(10, 15)
    ]
    print(f"A new threshold: {np.median(moves):.2f} s")
    viewer.close()


def main(data: Path, work: Path) -> None:
    node, fields = data / "lymph-nodes" / "node-he.tif", sorted(data.glob("nia/*/*.jpg"))
    small, large = (write_mosaic(work / f"{side}.tif", fields, island(side, len(fields))) for side in SIDES)
    for slide in (node, small, large):
        command(slide, work / "out")
    command(node, work / "out", "--outlines")
    window(node, large)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["NAPARI_LYMPHOMA_HOME"] = home
        main(Path(sys.argv[1]), Path(home))
