"""For speed.py, run by WSInfer's own Python: slide to table with ResNet-34, at its best worker count."""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import torch
import torchvision
from wsinfer.modellib.models import LocalModelTorchScript
from wsinfer.modellib.run_inference import run_inference
from wsinfer.patchlib import segment_and_patch_one_slide
from wsinfer_zoo.client import ModelConfiguration, TransformConfigurationItem


def rate(slide: Path, folder: Path, workers: int) -> tuple[float, int]:
    steps = {"Resize": {"size": 224}, "ToTensor": None, "Normalize": {"mean": [0.5] * 3, "std": [0.25] * 3}}
    transform = [TransformConfigurationItem(*step) for step in steps.items()]
    config = ModelConfiguration("resnet34", 3, ["CLL", "FL", "MCL"], 224, 0.5, transform)
    torch.jit.script(torchvision.models.resnet34(num_classes=3).eval()).save(folder / "model.pt")
    (folder / "slides").mkdir()
    slide = Path(shutil.copy(slide, folder / "slides"))
    start = time.perf_counter()
    segment_and_patch_one_slide(slide, folder, 224, 0.5)
    run_inference(slide.parent, folder, LocalModelTorchScript(config, str(folder / "model.pt")), 32, workers)
    seconds = time.perf_counter() - start
    tiles = len(next(folder.glob("model-outputs*/*.csv")).read_text().splitlines()) - 1
    return tiles / seconds, tiles


if __name__ == "__main__":
    rates = []
    for workers in (0, min(os.cpu_count() or 1, 8)):
        with tempfile.TemporaryDirectory() as folder:
            rates.append(rate(Path(sys.argv[1]), Path(folder), workers))
    print("\n" + json.dumps({"tiles": max(rates)[1], "tiles a second": round(max(rates)[0], 1)}))
