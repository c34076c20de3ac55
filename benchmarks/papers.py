"""Each paper's figure under its own protocol and by case. Run it again to go on where it stopped.

python benchmarks/papers.py DATA_FOLDER WORK_FOLDER [--device cuda] [--jobs N] [PATTERN...]

A pattern such as 'resnet50-svm*' picks runs by name. WORK_FOLDER gets 10 GB of tiles and features.
As in the papers, nothing is calibrated and no tile is excluded for its quality.
"""

import argparse
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from paper_runs import Run, runs

import napari_lymphoma as nl
from napari_lymphoma.base.files import replacing
from napari_lymphoma.base.progress import silent
from napari_lymphoma.base.threads import map_ahead
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.features.specs import EncoderSpec, is_learned
from napari_lymphoma.features.workers import on_devices
from napari_lymphoma.models.calibration import pooled
from napari_lymphoma.models.classifiers import make_estimator
from napari_lymphoma.models.intervals import share_interval
from napari_lymphoma.models.memory import Rows
from napari_lymphoma.models.mlp import softmax
from napari_lymphoma.models.projection import Projection
from napari_lymphoma.training.splits import Folds, assign_folds
from napari_lymphoma.training.stacking import Stacker, tile_weights
from napari_lymphoma.training.tiles import find_tiles, spread_evenly
from napari_lymphoma.training.vectors import read_tiles

FOLDS, SHARD, BATCH = 5, 2000, 32


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def store(path: Path, save: Callable[..., None], *arrays: np.ndarray, **named: np.ndarray) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        save(file, *arrays, **named)


class Work(NamedTuple):
    """A run, and where its stages are kept. Runs share what they have in common."""

    run: Run
    data: Path
    folder: Path

    @property
    def tiles(self) -> Path:
        run, recipe = self.run, self.run.recipe
        what = run.data, run.label_column, recipe.preparation, recipe.augmentation, recipe.max_tiles
        return self.folder / "tiles" / digest(*what)

    def pixels(self) -> np.ndarray:
        return np.load(self.tiles / "pixels.npy", mmap_mode="r")

    def shards(self, spec: EncoderSpec) -> list[Path]:
        starts = range(0, len(self.pixels()), SHARD)
        return [self.tiles / digest(spec) / f"{start}.npy" for start in starts]

    def outcome(self, fold: int) -> Path:
        return self.folder / "held-out" / f"{self.run.name} {fold}.npz"


def cut(work: Work, device: str) -> None:
    recipe = work.run.recipe
    tiles = find_tiles(nl.read_data(work.data / work.run.data, work.run.label_column), recipe)
    # The last tile of a row overlaps its neighbour, and would put the same pixels on both sides.
    tiles = tiles.take((tiles.boxes[:, :2] % tiles.boxes[:, 2:] == 0).all(1))
    pixels = read_tiles(tiles, np.arange(len(tiles.rows)), recipe.preparation, silent)[1]
    store(work.tiles / "pixels.npy", np.save, pixels)
    columns = {each.name: getattr(tiles.rows, each.name) for each in fields(Rows)}
    store(work.tiles / "rows.npz", np.savez, boxes=tiles.boxes, **columns)


def encoded(encoder: Encoder, pixels: np.ndarray, device: str) -> np.ndarray:
    run = encoder.runner(device, len(pixels))
    return np.concatenate(
        list(
            map_ahead(
                lambda start: run(np.array(pixels[start : start + BATCH])), range(0, len(pixels), BATCH)
            )
        )
    )


def encode(task: tuple[Work, EncoderSpec, Path], device: str) -> None:
    work, spec, shard = task
    encoder = Encoder.pretrained(spec, work.run.recipe.tiling.size, silent)
    store(shard, np.save, encoded(encoder, work.pixels()[int(shard.stem) :][:SHARD], device))


def dealt(work: Work) -> tuple[np.ndarray, Rows, np.ndarray, np.ndarray]:
    """The stored tiles that the run uses; their rows, grouped as they are split; their folds and cases."""
    run, columns = work.run, dict(np.load(work.tiles / "rows.npz"))
    boxes, rows = columns.pop("boxes"), Rows(**columns)
    used = np.arange(len(rows))
    if run.tiles_a_class:
        used = spread_evenly(rows.label, run.tiles_a_class * (rows.label.max() + 1))
    if run.slices_a_side:
        used = used[(boxes[used, :2] < run.slices_a_side * boxes[used, 2:]).all(1)]
    used = used.repeat(run.repeats)
    rows = rows.take(used)
    if run.split == "tile":
        folds = np.random.default_rng(0).permutation(len(rows)) % FOLDS
        return used, replace(rows, group=np.arange(len(rows)), copy=0 * rows.copy), folds, rows.group
    groups = rows.group if run.split == "case" else np.unique(rows.duplicate_set, return_inverse=True)[1]
    return used, replace(rows, group=groups), assign_folds(rows.label, groups, FOLDS), rows.group


def classify(recipe: nl.Recipe, rows: Rows, folds: np.ndarray, fold: int, parts: list[np.ndarray]) -> Any:
    """A function from vectors to scores, fitted without the fold."""
    vectors, widths, training = np.hstack(parts), [part.shape[1] for part in parts], folds != fold
    if [spec.kind for spec in recipe.classifiers] != ["svm"]:
        stacker = Stacker(recipe, rows, Folds.of(folds), vectors, widths, rows.label.max() + 1)
        return stacker.fit(frozenset([fold]), silent).predict_proba
    # The paper's SVM gives no probabilities, and fitting Platt's would take three times as long.
    projection = Projection.fit(vectors[training], widths, recipe.encoders)
    svm = make_estimator("svm", recipe.classifiers[0].params | {"cache_size": 2000})
    svm.fit(projection(vectors[training]), rows.label[training], tile_weights(rows.take(training)))
    return lambda new: softmax(svm.decision_function(projection(new)))


def test(task: tuple[Work, int], device: str) -> None:
    work, fold = task
    recipe, (used, rows, folds, cases) = work.run.recipe, dealt(work)
    parts, losses, training = [], (), folds != fold
    for spec in recipe.encoders:
        if is_learned(spec):
            from napari_lymphoma.features.learning import learn_encoder

            pixels, taught = work.pixels(), rows.take(training)
            encoder, losses = learn_encoder(
                spec, pixels, used[training], taught.label, taught.group, device, silent
            )
            parts.append(encoded(encoder, pixels, device)[used])
        else:
            parts.append(np.concatenate([np.load(shard) for shard in work.shards(spec)])[used])
    tested = np.flatnonzero(~training & (rows.copy == 0))
    scores = classify(recipe, rows, folds, fold, parts)(np.hstack(parts)[tested])
    # An image is judged by the mean of its tiles, unless it is tiles that were dealt.
    scores, first = pooled(scores, tested if work.run.split == "tile" else rows.source[tested])
    is_right = scores.argmax(1) == rows.label[tested[first]]
    store(work.outcome(fold), np.savez, is_right=is_right, case=cases[tested[first]], losses=np.array(losses))


def report(work: Work) -> str:
    paths = [work.outcome(fold) for fold in range(work.run.folds_tested)]
    if not all(path.exists() for path in paths):
        return f"| {work.run.name} | Unfinished |"
    folds = [np.load(path) for path in paths]
    is_right, cases = (np.concatenate([fold[name] for fold in folds]) for name in ("is_right", "case"))
    low, high = share_interval(is_right, cases)
    epochs = [len(fold["losses"]) for fold in folds]
    return (
        f"| {work.run.name} | {is_right.mean():.1%} ({low:.0%}-{high:.0%}) of {len(is_right)} "
        f"| best fold {max(fold['is_right'].mean() for fold in folds):.1%} |"
        + f" epochs {epochs} |"
        * any(epochs)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=1, help="processes, which share the device")
    options = parser.parse_intermixed_args()
    chosen = [run for run in runs() if any(fnmatch(run.name, pattern) for pattern in options.patterns)]
    works = [Work(run, options.data, options.folder) for run in chosen]
    tests = [(w, fold) for w in works for fold in range(w.run.folds_tested) if not w.outcome(fold).exists()]

    def stage(step: Callable[[Any, str], None], tasks: Sequence[Any]) -> None:
        print(f"{step.__name__}: {len(tasks)} to do", flush=True)
        devices = [choose_device(options.device)] * options.jobs if tasks else ["cpu"]
        for task, failure in on_devices(step, tasks, devices, "", silent):
            if failure:
                print(f"{step.__name__} failed for {task}: {failure!r}", flush=True)

    stage(cut, list({w.tiles: w for w, _ in tests if not (w.tiles / "rows.npz").exists()}.values()))
    frozen = [(w, spec) for w, _ in tests for spec in w.run.recipe.encoders if not is_learned(spec)]
    shards = {shard: (w, spec, shard) for w, spec in frozen for shard in w.shards(spec) if not shard.exists()}
    stage(encode, list(shards.values()))
    stage(test, tests)
    print(*map(report, works), sep="\n")


if __name__ == "__main__":
    main()
