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
    small, large = (
        write_mosaic(work / f"{side}.tif", fields, island(side, len(fields)))
        for side in (options.side, round(options.side * 10**0.5))
    )
    flat = write_mosaic(work / "flat.tif", fields, island(3, len(fields), margin=25), steps=(1,))
    resnet34 = work / "resnet34.lymphoma"
    if not resnet34.exists():
        encoders = [{"kind": "timm", "name": "resnet34.a1_in1k", "components": 50}]
        recipe = nl.make_recipe("resnet34", base="default", encoders=encoders)
        nl.save_model(nl.train(nl.read_data(options.data)[::16], recipe, device=device), resnet34)

    runs = {
        "default model": ("speed_ours.py", "pipeline", small, "default", device),
        "its encoder alone": ("speed_ours.py", "encoder", small, "default", device),
        "plain OpenSlide + DataLoader loop": ("speed_ours.py", "plain", small, "default", device),
        "ResNet-34": ("speed_ours.py", "pipeline", small, resnet34, device),
        "40,000 px, one level": ("speed_ours.py", "pipeline", flat, "default", device),
        "ten times the tissue": ("speed_ours.py", "pipeline", large, "default", device),
    }
    for name, run in runs.items():
        print(f"{name}: {measured(*run)}", flush=True)
    if options.wsinfer:
        print(
            f"WSInfer, ResNet-34: {measured('speed_wsinfer.py', small, python=options.wsinfer)}", flush=True
        )
    if sys.platform != "linux" or os.environ.get("DISPLAY"):
        huge = write_mosaic(work / "huge.tif", fields[::25], island(93, len(fields[::25])), (1, 8, 32))
        print(f"GUI thread: {measured('speed_window.py', huge)}")


if __name__ == "__main__":
    main()
