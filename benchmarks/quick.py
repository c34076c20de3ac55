"""`predict --quick` against the full run: its time, and how often its promises hold over many draws.

python benchmarks/quick.py DATA_FOLDER WORK_FOLDER
"""

import sys
import tempfile
import time
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from mosaic import island, write_mosaic
from node_regions import CENTRE, DEVELOPMENT, MANTLE, PARACORTEX, STROKES, TEST, annotations

import napari_lymphoma as nl
from napari_lymphoma.analysis.tiles.gathering import Gathered
from napari_lymphoma.analysis.tiles.order import FIRST_ANSWER, Order
from napari_lymphoma.analysis.tiles.pipeline import CHECKED_EVERY
from napari_lymphoma.features import cache
from napari_lymphoma.formats.tilemap_file import load_tilemap
from napari_lymphoma.models.calibration import UNCERTAIN, UNFAMILIAR, Calibration, Level
from napari_lymphoma.models.mlp import softmax
from napari_lymphoma.models.sample_verdict import FEWEST_TO_STOP
from napari_lymphoma.slides.grid import Grid

SIDE = 72
KINDS = ("alike", "noisy", "halves", "focus", "patchy", "partly unfamiliar", "pooled")


class Replay(NamedTuple):
    seen: int
    gap: float
    """The largest difference from the whole slide's probabilities."""
    is_covered: np.ndarray
    """By the interval of each class, at the first answer and at the last."""
    is_misnamed: bool


def replay(full: nl.TileMap, seed: int) -> Replay:
    """What a quick run would have given with another draw. The tiles' own answers do not depend on that."""
    columns = {f.name: getattr(full, f.name) for f in fields(full)[1:] if getattr(full, f.name) is not None}
    gathered = Gathered(full.about, full.positions)
    order, answers = Order(full.grid, full.positions, 4, len(full) // 2, seed), []
    for rows in order.blocks(lambda: None, gathered.kinds):
        gathered.add(rows, {name: column[rows] for name, column in columns.items()})
        if gathered.count > len(full) // 2:
            answers.append(full.findings)
            break
        if gathered.count == FIRST_ANSWER or (
            gathered.count >= FEWEST_TO_STOP and gathered.count % CHECKED_EVERY == 0
        ):
            answers.append(gathered.so_far(order.drawn(gathered.is_done)).findings)
            if answers[-1].sample.is_settled:
                break
    truth, last = full.findings.verdict, answers[-1]
    seen, is_misnamed = last.sample.tiles if last.sample else len(full), 0 <= last.verdict.call != truth.call
    if truth.probabilities is None or last.verdict.probabilities is None:
        return Replay(seen, float(truth.call != last.verdict.call), np.zeros(0, bool), is_misnamed)
    shown = [each.sample.intervals for each in (answers[0], last) if each.sample and each.verdict.pool]
    is_covered = np.ravel(
        [
            (low <= truth.probabilities) & (truth.probabilities <= high)
            for low, high in map(np.transpose, shown)
        ]
    )
    return Replay(seen, abs(last.verdict.probabilities - truth.probabilities).max(), is_covered, is_misnamed)


def made_up(like: nl.TileMap, kind: str, seed: int) -> nl.TileMap:
    """5,184 tiles of three classes, under a model that doubles a slide's logits and names from 80%."""
    rng, count = np.random.default_rng(seed), SIDE**2
    positions = np.argwhere(np.ones((SIDE, SIDE)))
    smooth = cv2.GaussianBlur(rng.normal(size=(SIDE, SIDE, 3)), (0, 0), 4).reshape(count, 3)
    smooth /= smooth.std()
    logits = (rng.uniform(0.5, 3), 0, 0) + rng.normal(0, 2 if kind == "noisy" else 0.5, (count, 3))
    logits += smooth * (2 if kind == "patchy" else 0.3)
    logits[:, 1] += 6 * (positions[:, 1] < SIDE / 2) * (kind == "halves")
    logits[:, 2] += 6 * (np.hypot(*(positions - rng.uniform(15, 55, 2)).T) < 13) * (kind == "focus")
    is_unfamiliar = (smooth[:, 0] > rng.uniform(-0.3, 0.6)) & (kind == "partly unfamiliar")
    calibration = Calibration(slide=Level(inverse_temperature=2, thresholds={0: 0.8, 1: 0.8, 2: 0.8}))
    about = like.about.model_copy(
        update={"grid": Grid(0, 0, 224, 224, SIDE, SIDE), "calibration": calibration}
    )
    flags = dict.fromkeys(("is_inherited", "is_fat", "is_edge", "overruled"), np.zeros(count, bool))
    return nl.TileMap(
        about,
        positions,
        softmax(logits),
        np.where(is_unfamiliar, UNFAMILIAR, UNCERTAIN),
        np.zeros((count, 0, 3)),
        np.zeros((count, 1)),
        faults=np.zeros(count, np.uint8),
        logits=logits / 2 if kind == "pooled" else None,
        **flags,
    )


def summary(replays: list[Replay]) -> str:
    seen, gaps, covered, misnamed = zip(*replays, strict=True)
    covered = np.concatenate(covered)
    return (
        f"{len(replays)} draws; tiles seen: median {np.median(seen):.0f}, most {max(seen)}; "
        f"within 0.03: {np.mean(np.array(gaps) <= 0.03):.1%}, largest gap {max(gaps):.3f}; "
        f"intervals right: {covered.mean() if len(covered) else np.nan:.1%}; misnamed: {sum(misnamed)}"
    )


def timed(slide: Path, model: str | Path, quick: bool) -> tuple[float, nl.TileMap]:
    cache.prune(0)
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        (outcome,) = nl.predict([slide], out, model, quick=quick, device="cpu")
        return time.perf_counter() - start, load_tilemap(outcome.job.folder / "result.tilemap")


def main(data: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    node, taught = data / "lymph-nodes" / "node-he.tif", work / "node.lymphoma"
    paths = [(name, radius + 150, points) for name, radius, points in (*STROKES, *DEVELOPMENT, *TEST)]
    follicles = annotations([("Follicle", *rest) for name, *rest in paths if name in (CENTRE, MANTLE)])
    between = annotations([path for path in paths if path[0] == PARACORTEX])
    apart = [
        replace(each, geometry=each.geometry - shapely.union_all([f.geometry for f in follicles]))
        for each in between
    ]
    nl.save_model(
        nl.train([nl.Sample(node, annotations=(*follicles, *apart))], nl.load_recipe("default")), taught
    )
    fields_of = {name: sorted((data / "nia").glob(f"{name}/*.jpg")) for name in ("FL", "*")}
    slides = {
        "NIA fields of FL": (
            write_mosaic(work / "fl.tif", fields_of["FL"], island(21, len(fields_of["FL"]))),
            "default",
        ),
        "All NIA fields": (
            write_mosaic(work / "all.tif", fields_of["*"], island(21, len(fields_of["*"]))),
            "default",
        ),
        "A real node, bundled model": (node, "default"),
        "A real node, taught follicles": (node, taught),
    }
    for name, (slide, model) in slides.items():
        timed(slide, model, quick=True)  # Start-up.
        (short, sample), (long, full) = timed(slide, model, quick=True), timed(slide, model, quick=False)
        print(f"{name}: {len(sample)} of {len(full)} tiles, {short:.1f} of {long:.1f} s, {long / short:.1f}x")
        print(f"  {sample.answer}\n  {full.answer}\n  {summary([replay(full, seed) for seed in range(200)])}")
    like = nl.analyse(nl.open_slide(fields_of["FL"][0]), nl.load_model())
    for kind in KINDS:
        print(f"Made up, {kind}: {summary([replay(made_up(like, kind, seed), seed) for seed in range(200)])}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
