"""Compare designs for the bundled model on unseen cases: repeated, nested cross-validation.

python benchmarks/designs.py NIA_FOLDER WORK_FOLDER
"""

import csv
import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from design_features import EXTRACTORS, features
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

REPEATS = 5
Design = Callable[[np.ndarray, np.ndarray], np.ndarray]


def flat(fields: np.ndarray) -> np.ndarray:
    return fields.reshape(-1, fields.shape[-1])


def reducer(fields: np.ndarray) -> Pipeline:
    return make_pipeline(StandardScaler(), PCA(min(50, fields.shape[-1]), random_state=0))


def linear(fields: np.ndarray, labels: np.ndarray, extra: np.ndarray | None = None) -> Design:
    """Logistic regression on tiles; a field is the mean of its tiles' probabilities."""
    learned = fields if extra is None else np.concatenate([fields, extra], axis=1)

    def run(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        head = LogisticRegression(C=0.01, class_weight="balanced", max_iter=300)
        model = make_pipeline(reducer(fields), head)
        model.fit(flat(learned[train]), labels[train].repeat(learned.shape[1]))
        return model.predict_proba(flat(fields[test])).reshape(len(test), 9, -1).mean(1).argmax(1)

    return run


def attention(fields: np.ndarray, labels: np.ndarray) -> Design:
    def run(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        reduced = reducer(fields).fit(flat(fields[train])).transform(flat(fields))
        bags = torch.tensor(reduced, dtype=torch.float32).view(len(fields), 9, -1)
        torch.manual_seed(0)
        gate, head = torch.nn.Linear(50, 1), torch.nn.Linear(50, labels.max() + 1)
        optimiser = torch.optim.Adam([*gate.parameters(), *head.parameters()], 0.02, weight_decay=0.05)

        def logits(rows: np.ndarray) -> torch.Tensor:
            return head((gate(bags[rows]).softmax(1) * bags[rows]).sum(1))

        for _ in range(80):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits(train), torch.tensor(labels[train])).backward()
            optimiser.step()
        return logits(test).argmax(1).numpy()

    return run


def designs(found: dict[str, np.ndarray], labels: np.ndarray) -> dict[str, Design]:
    base = found["stage2"]
    inputs = {
        "ResNet-18, stage 2 (baseline)": base,
        "ResNet-18, stage 1": found["stage1"],
        "ResNet-18, stage 3": found["stage3"],
        "Stage 2, at 160 px": found["px160"],
        "Stage 2, at 112 px": found["px112"],
        "Stage 2, mean and spread": np.dstack([base, found["spread"]]),
        "Stage 2, averaged with a flipped copy": (base + found["turned"]) / 2,
        "Stage 2, Reinhard stain normalisation": found["reinhard"],
        "Stage 2, with neighbouring tiles": np.dstack([base, base.mean(1, keepdims=True).repeat(9, 1)]),
        "Nuclear morphometry": found["nuclei"],
        "Stage 2 and nuclear morphometry": np.dstack([base, found["nuclei"]]),
        "ResNet-50, stage 3": found["resnet50"],
        "DINOv2-small": found["dinov2"],
    }
    return {name: linear(fields, labels) for name, fields in inputs.items()} | {
        "Stage 2, with stain, blur and JPEG copies": linear(base, labels, found["disturbed"]),
        "Stage 2, attention pooling": attention(base, labels),
    }


def main(data: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    with (data / "manifest.csv").open(newline="") as table:
        rows = list(csv.DictReader(table))
    labels = np.unique([row["label"] for row in rows], return_inverse=True)[1]
    cases = np.unique([row["case"] for row in rows], return_inverse=True)[1]
    files = [data / row["file"] for row in rows]
    candidates = designs({name: features(name, files, work) for name in EXTRACTORS}, labels)
    threadpool_limits(1)  # The fits are small, and far slower on several threads.

    def folds(among: np.ndarray, count: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
        return [(among[a], among[b]) for a, b in splitter.split(among, labels[among], cases[among])]

    chosen = "The best of these, chosen inside each fold"
    right = {name: np.zeros(len(rows)) for name in [*candidates, chosen]}
    for seed in range(REPEATS):
        for train, test in folds(np.arange(len(rows)), 5, seed):
            hits = {name: run(train, test) == labels[test] for name, run in candidates.items()}
            inner = {
                name: sum((run(a, b) == labels[b]).sum() for a, b in folds(train, 4, seed))
                for name, run in candidates.items()
            }
            hits[chosen] = hits[max(inner, key=inner.__getitem__)]
            for name, hit in hits.items():
                right[name][test] += hit / REPEATS

    count = cases.max() + 1
    weights = np.random.default_rng(0).multinomial(count, np.ones(count) / count, 2000)[:, cases]
    results = {
        name: [hit.mean(), *np.quantile(weights @ hit / weights.sum(1), [0.025, 0.975])]
        for name, hit in right.items()
    }
    (work / "designs.json").write_text(json.dumps(results, indent=1))
    for name, (mean, low, high) in results.items():
        print(f"| {name} | {mean:.0%} | {low:.0%}-{high:.0%} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
