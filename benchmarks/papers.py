"""Each recipe under its paper's protocol, and by case. Run it again to go on where it stopped.

python benchmarks/papers.py DATA_FOLDER WORK_FOLDER [--full] [RECIPE...]

Without --full, the runs are cut down to what two cores can do; docs/recipes.md says how.
"""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import napari_lymphoma as nl


@dataclass(frozen=True)
class Run:
    recipe: str
    data: str
    split: str
    published: str = ""
    variant: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    level: str = "image"
    only_first: int | None = None
    label_column: str = "label"

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.recipe, self.variant, self.split]))


def whole(size: int) -> dict[str, Any]:
    return {"tiling": {"size": size, "parts": [1, 1]}}


def runs(full: bool) -> list[Run]:
    copies = whole(128) | {"augmentation": {"kind": "mild", "copies": 39}, "folds": 2}
    short = {} if full else {"encoders": [{"kind": "autoencoder", "schedule": {"epochs": 2}}]}
    found = [
        Run("cae-stack", "nia", "tile", "99.04%", "", copies | short, "tile", 1),
        Run("cae-stack", "nia", "case", settings=short),
    ]

    fusion = whole(224) | {"augmentation": {"kind": "mild", "copies": 40 if full else 2, "balance": True}}
    published = {
        "resnet50-svm": 97.3,
        "densenet121-svm": 96,
        "resnet50-fusion": 100,
        "densenet121-fusion": 98.7,
    }
    for recipe, figure in published.items():
        found += [
            Run(recipe, "nia", split, f"{figure}%", "", fusion | {"folds": 2}) for split in ("image", "case")
        ]

    breast = whole(256) | {"folds": 2}
    for variant, column, figure in (("subtypes", "label", "98.43%"), ("behaviour", "behaviour", "99.72%")):
        found += [
            Run("vgg16-resnet50", "breakhis", split, figure, variant, breast, label_column=column)
            for split in ("image", "case")
        ]
    found += [Run("blood-cells", "blood-cells", "image", "not given", "", {"folds": 2})]

    schedule = {"epochs": 4, "max_steps": 25, "batch_size": 8, "learning_rate": 1e-5}
    small = {"kind": "timm", "name": "vgg16.tv_in1k", "input_size": 64, "finetune": schedule}
    vgg = {} if full else {"encoders": [small], "max_tiles": 600}
    plain = vgg | {"augmentation": {"copies": 0}}
    return [
        *found,
        Run("vgg16-sliced", "nia", "tile", "73.3%", "whole", plain | whole(224), "tile", 1),
        Run("vgg16-sliced", "nia", "tile", "94.3%", "sliced", plain, "tile", 1),
        Run("vgg16-sliced", "nia", "tile", "97.8%", "augmented", vgg, "tile", 1),
        Run("vgg16-sliced", "nia", "case", "", "sliced", plain),
    ]


def main(data: Path, work: Path, *options: str) -> None:
    only = set(options) - {"--full"}
    for run in runs("--full" in options):
        if only and run.recipe not in only:
            continue
        stored = work / run.name / "metrics.json"
        if not stored.exists():
            recipe = nl.make_recipe(run.recipe, base=run.recipe, **run.settings)
            samples = nl.read_data(data / run.data, run.label_column)
            nl.write_evaluation(
                nl.evaluate_recipe(samples, recipe, run.split, only_first=run.only_first), stored.parent
            )
        accuracy = json.loads(stored.read_text())["levels"][run.level]["ensemble"]["accuracy"]
        ours = "{:.1%} ({:.0%}-{:.0%}) of {}s".format(accuracy["value"], *accuracy["interval"], run.level)
        print(
            f"| {run.name} | {run.published} | {ours} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
