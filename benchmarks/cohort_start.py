"""How long `predict` takes to reach its first slide, when every input is named HE.tif.

python benchmarks/cohort_start.py 250 1000
"""

import argparse
import hashlib
import json
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import tifffile

import napari_lymphoma as nl
from napari_lymphoma.base.errors import CancelledError
from napari_lymphoma.base.progress import Step


def write_slides(folder: Path, count: int) -> list[Path]:
    slides = [folder / f"p{n}" / "HE.tif" for n in range(count)]
    for seed, slide in enumerate(slides):
        slide.parent.mkdir(parents=True)
        tifffile.imwrite(slide, np.random.default_rng(seed).integers(0, 255, (32, 32, 3), np.uint8))
    return slides


def write_summaries(slides: list[Path], out: Path) -> None:
    """Only what choosing a folder reads: analysing every slide first would take far longer."""
    for n, path in enumerate(slides, 1):
        folder = out / (path.name if n == 1 else f"{path.name} ({n})")
        folder.mkdir(parents=True)
        place = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]
        with nl.open_slide(path) as slide:
            summary = {"slide_identity": slide.identity, "job": {"input": place}}
        (folder / "summary.json").write_text(json.dumps(summary))


def seconds_to_start(slides: list[Path], out: Path) -> float:
    reached = []

    def stop(step: Step) -> None:
        reached.append(time.perf_counter())
        raise CancelledError

    start = time.perf_counter()
    with suppress(CancelledError):
        nl.predict(slides, out, device="cpu", progress=stop)
    return reached[0] - start


def measure(count: int, root: Path) -> None:
    def show(name: str, seconds: float) -> None:
        print(f"{count:>6} inputs  {name:<22}{seconds:8.3f} s", flush=True)

    os.environ["NAPARI_LYMPHOMA_HOME"] = str(root / "home")
    slides, out = write_slides(root / "in", count), root / "out"
    seconds_to_start(slides[:1], root / "warm-up")
    show("first run", seconds_to_start(slides, out))
    write_summaries(slides, out)
    show("rerun", seconds_to_start(slides, out))
    show("rerun, reversed", seconds_to_start(slides[::-1], out))
    moved = (root / "in").rename(root / "moved")
    show("rerun, inputs moved", seconds_to_start(sorted(moved.glob("*/HE.tif")), out))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[1000])
    for count in parser.parse_args().counts:
        with tempfile.TemporaryDirectory() as root:
            measure(count, Path(root))
