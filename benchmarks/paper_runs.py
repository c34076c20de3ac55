"""For papers.py: each paper's protocol, the same by case, and what changes when one factor does."""

from dataclasses import dataclass, field, replace
from typing import Any

import napari_lymphoma as nl

NEWER_WEIGHTS = {"resnet50.tv_in1k": "resnet50.a1_in1k", "densenet121.tv_in1k": "densenet121.ra_in1k"}


@dataclass(frozen=True)
class Run:
    base: str
    variant: str
    split: str
    """What is dealt to the folds: a `case`, an `image` with its tiles and copies, or each `tile` and copy."""
    settings: dict[str, Any] = field(default_factory=dict)
    folds_tested: int = 5
    """Of five. One is the papers' single 80:20 split."""
    data: str = "nia"
    label_column: str = "label"
    tiles_a_class: int | None = None
    slices_a_side: int | None = None
    repeats: int = 1
    """How many times each image is in the data."""

    @property
    def name(self) -> str:
        return f"{self.base} {self.variant} by {self.split}"

    @property
    def recipe(self) -> nl.Recipe:
        return nl.make_recipe(self.base, base=self.base, **{"max_tiles": 100_000} | self.settings)

    def but(self, variant: str, **settings: Any) -> "Run":
        return replace(self, variant=variant, settings=self.settings | settings)


def whole(size: int) -> dict[str, Any]:
    return {"size": size, "parts": [1, 1]}


def copies(count: int) -> dict[str, Any]:
    return {"kind": "mild", "copies": count, "balance": count > 0}


def fusion_paper(base: str) -> list[Run]:
    plain = Run(base, "plain", "image", {"tiling": whole(224), "augmentation": copies(0)})
    first, *others = plain.recipe.model_dump()["encoders"]
    theirs, sliced = (
        plain.but("40 copies", augmentation=copies(40)),
        plain.but("sliced", tiling={"size": 224}),
    )
    linear = [plain.but("linear", classifiers=[{"kind": "svm", "params": {"kernel": "linear"}}])]
    return [
        replace(theirs, variant="15000 copies", split="tile", tiles_a_class=5000, folds_tested=1),
        theirs,
        replace(theirs, split="case"),
        plain,
        plain.but("newer weights", encoders=[first | {"name": NEWER_WEIGHTS[first["name"]]}, *others]),
        plain.but("own colours", colour="none"),
        *linear * base.endswith("svm"),
        plain.but("2 copies", augmentation=copies(2)),
        replace(plain.but("2 copies", augmentation=copies(2)), split="tile"),
        plain.but("448 px", tiling=whole(448)),
        plain.but("840 px", tiling=whole(840)),
        sliced,
        sliced.but("sliced in own colours", colour="none"),
        replace(sliced, split="case"),
    ]


def slicing_paper() -> list[Run]:
    augmented = Run("vgg16-sliced", "augmented", "tile", folds_tested=1)
    (vgg,) = augmented.recipe.model_dump()["encoders"]
    # Without the copies an epoch is a sixth as long, so more must pass before it gives up.
    patient = [vgg | {"finetune": vgg["finetune"] | {"patience": 10}}]
    sliced = augmented.but("sliced", augmentation={"copies": 0}, encoders=patient)
    shrunk = sliced.but("whole", tiling=whole(224))
    by_tile = [augmented, sliced, replace(shrunk, folds_tested=5)]
    return [
        *by_tile,
        replace(sliced, variant="4 slices", slices_a_side=2),
        *(replace(run, split="case", folds_tested=5) for run in reversed(by_tile)),
    ]


def autoencoder_paper() -> list[Run]:
    theirs = {"tiling": whole(128), "augmentation": {"kind": "mild", "copies": 39}}
    return [
        Run("cae-stack", "39 copies", "tile", theirs, folds_tested=1),
        Run("cae-stack", "sliced", "case", {"max_tiles": 3000}),
    ]


def breast_paper() -> list[Run]:
    found = []
    for variant, column in (("subtypes", "label"), ("behaviour", "behaviour")):
        run = Run("vgg16-resnet50", variant, "image", {"tiling": whole(256)}, 5, "breakhis", column)
        # The paper counts 39,545 images, which is five times the 7,909 that BreakHis has.
        found += [
            run,
            replace(run, split="case"),
            replace(run, variant=f"{variant} 5 times", split="tile", repeats=5),
        ]
    return found


def runs() -> list[Run]:
    bases = ("resnet50-svm", "densenet121-svm", "resnet50-fusion", "densenet121-fusion")
    return [
        *autoencoder_paper(),
        *slicing_paper(),
        *(run for base in bases for run in fusion_paper(base)),
        *breast_paper(),
    ]
