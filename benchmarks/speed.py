"""Slide-to-heatmap speed, beside WSInfer and a plain loop, on a JPEG pyramid of real fields.

python benchmarks/speed.py NIA_FOLDER WORK_FOLDER [--wsinfer PYTHON] [--device cuda] [--side N]

Each measurement runs in a process of its own, with an empty feature cache unless it says otherwise.
The window's stalls are measured if there is a display.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from mosaic import island, write_mosaic

import napari_lymphoma as nl

HERE = Path(__file__).parent


def measured(script: str, *arguments: object, python: str = sys.executable) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"NAPARI_LYMPHOMA_HOME": home}
        printed = subprocess.check_output(
            [python, HERE / script, *map(str, arguments)], env=environment, text=True
        )
    return json.loads(printed.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--wsinfer", help="the Python of an environment that has wsinfer")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--side", type=int, default=9, help="fields along the tissue's side; use 60 on a GPU")
    options = parser.parse_args()
    work, device, fields = options.work, options.device, sorted(options.data.glob("*/*.jpg"))
    work.mkdir(parents=True, exist_ok=True)
    small = write_mosaic(work / "small.tif", fields, island(options.side, len(fields)))

    def report(name: str, job: str, slide: Path, model: str | Path = "default") -> None:
        print(f"{name}: {measured('speed_ours.py', job, slide, model, device)}", flush=True)

    report("default model", "pipeline", small)
    report("its encoder alone", "encoder", small)
    report("plain OpenSlide + DataLoader loop", "plain", small)
    if device != "cpu":  # The rest is about memory and the window, and would need slides of many gigabytes.
        return
    resnet34 = work / "resnet34.lymphoma"
    if not resnet34.exists():
        encoders = [{"kind": "timm", "name": "resnet34.a1_in1k", "components": 50}]
        recipe = nl.make_recipe("resnet34", base="default", encoders=encoders, learner="tiles")
        nl.save_model(nl.train(nl.read_data(options.data)[::16], recipe), resnet34)
    report("ResNet-34", "pipeline", small, resnet34)
    flat = write_mosaic(work / "flat.tif", fields, island(3, len(fields), margin=25), steps=(1,))
    report("40,000 px, one level", "pipeline", flat)
    large = write_mosaic(work / "large.tif", fields, island(round(options.side * 10**0.5), len(fields)))
    report("ten times the tissue", "pipeline", large)
    if options.wsinfer:
        print(
            f"WSInfer, ResNet-34: {measured('speed_wsinfer.py', small, python=options.wsinfer)}", flush=True
        )
    if sys.platform != "linux" or os.environ.get("DISPLAY"):
        huge = write_mosaic(work / "huge.tif", fields[::25], island(93, len(fields[::25])), (1, 8, 32))
        print(f"GUI thread: {measured('speed_window.py', huge)}")


if __name__ == "__main__":
    main()
