"""The figures of docs/trust.md. Each part is kept once it is done, so a rerun goes on where it stopped.

python benchmarks/trust.py DATA_FOLDER WORK_FOLDER [PART...]
"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from skimage.data import immunohistochemistry

import napari_lymphoma as nl
from napari_lymphoma.analysis.tiles.heatmap import tile_heatmaps
from napari_lymphoma.evaluation.metrics import summarise
from napari_lymphoma.models.calibration import EXCLUDED, UNCERTAIN
from napari_lymphoma.slides.opening import find_slides
from napari_lymphoma.training.splits import assign_folds

REPEATS = 3


def cross_validated(data: Path, recipe: nl.Recipe, seed: int) -> dict[str, Any]:
    metrics = summarise(nl.evaluate_recipe(nl.read_data(data / "nia"), recipe, seed=seed))
    wanted = ("accuracy", "auc", "calibration_error")
    levels = {
        level: {key: found["ensemble"][key] for key in wanted} for level, found in metrics["levels"].items()
    }
    members = {name: found["accuracy"]["value"] for name, found in metrics["levels"]["image"].items()}
    return levels | {"answers": metrics["answers"], "members": members, "chance": metrics["chance"]}


def averaged(data: Path) -> list[dict[str, Any]]:
    return [cross_validated(data, nl.load_recipe("tiles"), seed) for seed in range(REPEATS)]


def shares(slides: Iterable[nl.Slide]) -> dict[str, float]:
    model, calls, leading = nl.load_model(), [], []
    for slide in slides:
        with slide:
            try:
                result = nl.analyse(slide, model)
            except nl.LymphomaError:  # An image with no tissue tile has no tiles to count.
                continue
        calls += result.calls.tolist()
        leading += result.leading.tolist()
    judged = np.array(calls) >= UNCERTAIN
    return {
        "tiles": len(calls),
        "unfamiliar or excluded": 1 - judged.mean(),
        "excluded": (np.array(calls) == EXCLUDED).mean(),
        "familiar and not leaning to FL": (judged & (np.array(leading) != model.classes.index("FL"))).mean(),
    }


def unfamiliar(data: Path) -> dict[str, Any]:
    folders = ("breakhis", "blood-cells", "tokai/REACTIVE", "tokai/FL", "nia")
    found = {name: shares(map(nl.open_slide, find_slides(data / name))) for name in folders}
    found["skin"] = shares([nl.open_slide(data / "slides/CMU-1-Small-Region.svs")])
    for mpp in (0.25, 0.5):
        found[f"TCGA at {mpp}"] = shares([nl.open_slide(data / "slides/tcga-jpeg2000-no-mpp.svs", mpp)])
    found["immunostain"] = shares([nl.Slide.from_array(immunohistochemistry())])
    fields = (cv2.imread(str(path))[..., ::-1] for path in find_slides(data / "nia"))
    small = (cv2.resize(field, (210, 210), interpolation=cv2.INTER_AREA) for field in fields)
    return found | {"NIA at a quarter": shares(map(nl.Slide.from_array, small))}


def faithfulness(data: Path) -> dict[str, Any]:
    """Blank a fifth of a tile with its mean colour, on cases that the model has not seen."""
    samples = nl.read_data(data / "nia")
    labels, cases = (
        np.unique([getattr(s, key) for s in samples], return_inverse=True)[1] for key in ("label", "case")
    )
    held = assign_folds(labels, cases, 5) == 0
    taught = [sample for sample, out in zip(samples, held, strict=True) if not out]
    model = nl.train(taught, nl.load_recipe("tiles"))
    rng, drops = np.random.default_rng(0), []
    for sample in (sample for sample, out in zip(samples, held, strict=True) if out):
        with sample.opened() as slide:
            result = nl.analyse(slide, model)
            whole = np.flatnonzero(result.is_judged & (result.boxes[:, 2:] == 224).all(1))
            rows = rng.choice(whole, min(3, len(whole)), replace=False)
            if not len(rows):
                continue
            tiles = model.extractor.preparation.read(slide, result.boxes[rows])[1]
            for tile, maps, row in zip(
                tiles, tile_heatmaps(slide, model, result.boxes[rows]), rows, strict=True
            ):
                heat = cv2.resize(maps[result.leading[row]], (224, 224)) + rng.uniform(0, 1e-6, (224, 224))
                hottest = heat >= np.quantile(heat, 0.8)
                elsewhere = np.roll(hottest, rng.integers(28, 196, 2), (0, 1))
                blanked = [
                    np.where(mask[..., None], tile.mean((0, 1)).astype(np.uint8), tile)
                    for mask in (hottest, elsewhere)
                ]
                vectors = np.hstack(model.extractor.encode(np.stack([tile, *blanked]), "cpu"))
                whole, *rest = model.head.ensemble.predict_proba(vectors)[:, result.leading[row]]
                drops.append(whole - np.array(rest))
    hot, random = np.transpose(drops).astype(float)
    return {
        "tiles": len(drops),
        "hottest": hot.mean(),
        "random": random.mean(),
        "hottest falls more": (hot > random).mean(),
    }


def taught(data: Path) -> dict[str, Any]:
    """Teach the bundled model the Tokai tiles, keeping out each fifth of them in turn."""
    samples, parent, right, inherited = nl.read_data(data / "tokai"), nl.load_model(), [], []
    blocks = [(int(sample.name.split("_")[1][:3]) - 1) // 30 for sample in samples]
    for block in range(5):
        model = nl.train([s for s, b in zip(samples, blocks, strict=True) if b != block], parent)
        test = nl.evaluate_model([s for s, b in zip(samples, blocks, strict=True) if b == block], model)
        right.append(float((test.probabilities.argmax(1) == test.tiles.rows.label)[test.fold >= 0].mean()))
        inherited.append(model.card.inherited_score.accuracy)
    return {
        "blocks": right,
        "mean": np.mean(right),
        "NIA before": parent.card.score.accuracy,
        "NIA after": inherited,
    }


def main(data: Path, work: Path, *parts: str) -> None:
    work.mkdir(parents=True, exist_ok=True)
    for part in (unfamiliar, faithfulness, taught, averaged):
        stored = work / f"{part.__name__}.json"
        if not parts or part.__name__ in parts:
            if not stored.exists():
                stored.write_text(json.dumps(part(data)))
            print(part.__name__, stored.read_text(), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
