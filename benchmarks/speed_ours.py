"""One measurement for speed.py: pipeline, encoder or plain."""

import json
import sys
import tempfile
import threading
import time
from dataclasses import replace
from typing import Any

import numpy as np
import psutil

import napari_lymphoma as nl
from napari_lymphoma.analysis.tiles.pipeline import LARGE_BLOCK, SMALL_BLOCK
from napari_lymphoma.base.threads import core_count, map_ahead
from napari_lymphoma.features.extractor import tile_positions
from napari_lymphoma.slides.grid import plan_grid
from napari_lymphoma.slides.tissue import find_tissue

BLANK = np.zeros((1, 224, 224, 3), np.uint8)


def tissue_boxes(slide: nl.Slide, model: nl.Model) -> np.ndarray:
    grid = plan_grid(slide, model.recipe.tiling)[0]
    return grid.windows(grid.boxes(tile_positions(grid, find_tissue(slide))))


def pipeline(path: str, model: nl.Model, device: str) -> dict[str, Any]:
    model.extractor.encode(BLANK, device, workload=10**6)
    updates, answers, memory = [], [], [0]

    def watch() -> None:
        while True:
            memory[0] = max(memory[0], psutil.Process().memory_info().rss)
            time.sleep(0.05)

    def on_update(so_far: nl.TileMap) -> None:
        updates.append(time.perf_counter())
        answers.extend(updates[-1:] if so_far.findings.sample else [])

    threading.Thread(target=watch, daemon=True).start()
    opened = time.perf_counter()
    slide = nl.open_slide(path)
    tissue = find_tissue(slide)
    pressed = time.perf_counter()
    result = nl.analyse(slide, model, tissue=tissue, device=device, on_update=on_update)
    analysed = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        nl.write_result(slide, model, result, folder)
    written = time.perf_counter()
    another = replace(model, head=replace(model.head, ensemble=replace(model.head.ensemble)))
    nl.analyse(slide, another, tissue=tissue, device=device)
    return {
        "tiles": len(result),
        "seconds to probabilities": round(analysed - opened, 2),
        "tiles a second": round(len(result) / (analysed - opened), 1),
        "tiles a second, with all files written": round(len(result) / (written - opened), 1),
        "first tiles after Analyse, s": round(updates[0] - pressed, 2),
        "first answer, s": round(answers[0] - pressed, 2) if answers else None,
        "from the cache, times faster": round((analysed - pressed) / (time.perf_counter() - written), 1),
        "peak MB": memory[0] >> 20,
    }


def encoder(path: str, model: nl.Model, device: str) -> dict[str, Any]:
    slide, side = nl.open_slide(path), SMALL_BLOCK if device == "cpu" else LARGE_BLOCK
    boxes = tissue_boxes(slide, model)
    batch, count = model.extractor.preparation.read(slide, boxes[: side**2])[1], len(boxes) // side**2
    model.extractor.encode(batch, device)
    start = time.perf_counter()
    list(map_ahead(lambda _: model.extractor.encode(batch, device), range(count)))
    seconds = time.perf_counter() - start
    return {
        "tiles a second": round(count * len(batch) / seconds, 1),
        "one batch on one thread, s": round(seconds / count * core_count(), 2),
    }


class Tiles:
    def __init__(self, path: str, boxes: np.ndarray) -> None:
        self.path, self.boxes, self.slide = path, boxes, None

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, n: int) -> np.ndarray:
        import openslide

        self.slide = self.slide or openslide.OpenSlide(self.path)
        return np.array(self.slide.read_region(self.boxes[n, :2].tolist(), 0, (224, 224)).convert("RGB"))


def plain(path: str, model: nl.Model, device: str) -> dict[str, Any]:
    """The same network and ensemble, in float32, as one would first write it."""
    import torch

    network = model.extractor.encoders[0].network().to(device)
    tiles = Tiles(path, tissue_boxes(nl.open_slide(path), model))
    start = time.perf_counter()
    with torch.inference_mode():
        for batch in torch.utils.data.DataLoader(tiles, 32, num_workers=core_count()):
            model.head.judge(network(batch.to(device)).cpu().numpy())
    return {"tiles a second": round(len(tiles) / (time.perf_counter() - start), 1)}


if __name__ == "__main__":
    job, path, source, device = sys.argv[1:]
    print(
        json.dumps(
            {"pipeline": pipeline, "encoder": encoder, "plain": plain}[job](
                path, nl.load_model(source), device
            )
        )
    )
