"""The figures of docs/archive-methods.md. Each part is kept, so a rerun goes on where it stopped.

python benchmarks/archives.py DATA_FOLDER WORK_FOLDER [PART...]
"""

import json
import resource
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from made_archives import is_carrier, made_up_archive, tcga_archive, tissue_mosaics

import napari_lymphoma as nl
from napari_lymphoma.evaluation.metrics import summarise

Figures = dict[str, Any]


def _by_case(evaluation: Any) -> Figures:
    metrics = summarise(evaluation)
    each = {name: found["balanced_accuracy"] for name, found in metrics["levels"]["case"].items()}
    answers, archive = metrics["answers"]["case"], metrics["archive"] or {}
    right = 1 - answers["named_wrongly"] / answers["named"] if answers["named"] else None
    return (
        {"balanced": each, "right when named": right, "cases": metrics["counts"]["case"]} | answers | archive
    )


def _tcga(data: Path, work: Path) -> list[nl.Sample]:
    folder = work / "tcga"
    return nl.read_data(folder if (folder / "cases.csv").exists() else tcga_archive(data, folder))


def _design_cases(samples: Sequence[nl.Sample]) -> set[str]:
    """The third of the cases on which the learners' settings were chosen."""
    return set(sorted({str(sample.case) for sample in samples})[::3])


def tcga(data: Path, work: Path) -> Figures:
    samples = _tcga(data, work)
    found = nl.evaluate_recipe(samples, nl.load_recipe("default"))
    first, design = np.unique(found.cases, return_index=True)[1], _design_cases(samples)
    rest = first[[found.tiles.samples[n].case not in design for n in found.tiles.sample[first]]]
    truth, calls = found.tiles.rows.label[rest], found.case_calls[rest]
    is_right = found.case_probabilities[rest].argmax(1) == truth
    return _by_case(found) | {
        "without the design cases": {
            "cases": len(rest),
            "balanced": np.mean([is_right[truth == label].mean() for label in np.unique(truth)]),
            "named": (calls >= 0).mean(),
            "right when named": (calls == truth)[calls >= 0].mean(),
        }
    }


def tcga_by_site(data: Path, work: Path) -> Figures:
    return _by_case(nl.evaluate_recipe(_tcga(data, work), nl.load_recipe("default"), "site"))


def tcga_model(data: Path, work: Path) -> Figures:
    """The card; and with a twentieth of the diagnoses made wrong, how many of those head the list."""
    samples, rng = _tcga(data, work), np.random.default_rng(0)
    model = nl.train(samples)
    book = model.casebook
    nearest = [
        next(n for n in book.by_likeness(own) if book.patient[n] != p)
        for own, p in zip(book.summary, book.patient, strict=True)
    ]
    cases = sorted({sample.case for sample in samples})
    wrong = set(rng.choice(cases, len(cases) // 20, replace=False))
    shifted = dict(zip(model.classes, np.roll(model.classes, 1).tolist(), strict=True))
    spoilt = [
        replace(sample, label=shifted[sample.label]) if sample.case in wrong else sample for sample in samples
    ]
    listed = [
        spoilt[row].case in wrong
        for row in nl.train(spoilt, nl.load_recipe("pooled")).casebook.disagreements()
    ]
    return model.facts() | {
        "nearest case has its diagnosis": (book.label[nearest] == book.label).mean(),
        "made wrong": {
            "all": len(wrong),
            "listed": sum(listed),
            "list": len(listed),
            "among the first 20": sum(listed[:20]),
        },
    }


def _held_out_accuracy(model: nl.Model, samples: Sequence[nl.Sample]) -> float:
    return _by_case(nl.evaluate_model(samples, model))["balanced"]["ensemble"]["value"]


def small(data: Path, work: Path) -> Figures:
    """Is the default worse than the tile ensemble on few cases? Each is tested on all the other cases."""
    samples, found = [replace(sample, site=None) for sample in _tcga(data, work)], {}
    by_label = {
        label: sorted({s.case for s in samples if s.label == label})
        for label in sorted({s.label for s in samples})
    }
    for each in (10, 20):
        draws = []
        for seed in range(5):
            rng = np.random.default_rng(seed)
            chosen = {case for cases in by_label.values() for case in rng.choice(cases, each, replace=False)}
            taught, rest = ([s for s in samples if (s.case in chosen) == side] for side in (True, False))
            model = nl.train(taught)
            accuracy = _held_out_accuracy(model, rest)
            same = model.card.learner == "tiles"
            draws.append(
                [
                    model.card.learner,
                    accuracy,
                    accuracy if same else _held_out_accuracy(nl.train(taught, nl.load_recipe("tiles")), rest),
                ]
            )
        found[f"{each} a class: learner, default, tiles"] = draws
    return found


def nia(data: Path, work: Path) -> Figures:
    """Beside these, benchmarks/trust.py has the tile ensemble's figures on the same three deals."""
    samples, found = nl.read_data(data / "nia"), {}
    for seed in range(3):
        metrics = summarise(nl.evaluate_recipe(samples, nl.load_recipe("default"), seed=seed))
        right = {level: each["ensemble"]["accuracy"]["value"] for level, each in metrics["levels"].items()}
        found[f"deal {seed}"] = right | metrics["answers"]["case"] | metrics["archive"]
    return found


def _attention_on_carriers(model: nl.Model, samples: Sequence[nl.Sample]) -> Figures:
    shares = defaultdict(list)
    for sample in samples:
        with sample.opened() as slide:
            result = nl.analyse(slide, model)
        shares[f"carriers' say in {sample.label}"].append(result.say[is_carrier(len(result))].sum())
    return {name: np.mean(each) for name, each in shares.items()}


def _mosaics(folder: Path) -> Figures:
    samples = nl.read_data(folder)
    found = {
        name: _by_case(nl.evaluate_recipe(samples, nl.load_recipe(name))) for name in ("default", "tiles")
    }
    cut = len(samples) * 2 // 3
    return found | _attention_on_carriers(nl.train(samples[:cut], nl.load_recipe("attention")), samples[cut:])


def made_up_mosaics(data: Path, work: Path) -> Figures:
    return _mosaics(made_up_archive(work / "made-up", 60, 100, 64, seed=7, classes=("CLL", "FL", "MCL")))


def real_mosaics(data: Path, work: Path) -> Figures:
    return _mosaics(tissue_mosaics(data, work / "mosaics"))


def _timed(*arguments: object) -> Figures:
    """In a process of its own, whose peak is read as it ends."""
    code = "import resource, sys; from napari_lymphoma.cli.main import main; main(sys.argv[1:]); "
    code += f"print(resource.getrusage({resource.RUSAGE_SELF}).ru_maxrss / 2**20)"
    started = time.monotonic()
    said = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    *lines, peak = said.stdout.splitlines()
    return {
        "seconds": time.monotonic() - started,
        "GB": float(peak),
        "said": [n for n in lines if n.startswith(("Acc", "Learner"))],
    }


def _large(work: Path, slides: int, width: int) -> Path:
    folder = work / f"large-{slides}-{width}"
    if not (folder / "cases.csv").exists():
        made_up_archive(folder, slides, 5000, width, seed=1, classes=("CLL", "FL", "MCL"), sites=5)
    return folder


def scale(data: Path, work: Path) -> Figures:
    """Slides of 5,000 tiles from five sites. `train` includes its cross-validation, by case and by site."""
    return {
        f"{slides} slides, {width} wide": _timed(
            "train", _large(work, slides, width), "--out", work / "large.lymphoma"
        )
        for slides, width in ((500, 1024), (125, 128), (500, 128))
    }


def scale_evaluate(data: Path, work: Path) -> Figures:
    return _timed("evaluate", _large(work, 500, 1024), "--out", work / "report")


def retrain(data: Path, work: Path) -> Figures:
    """The 300 Tokai tiles, as Retrain teaches them to the bundled model. The first run encodes them."""
    samples, model, found = nl.read_data(data / "tokai"), nl.load_model(), {}
    for name, keep in (("first", False), ("alone", False), ("with what the model remembers", True)):
        started = time.monotonic()
        nl.train(samples, model, keep_old_data=keep, on_preview=lambda quick: None)
        found[name] = time.monotonic() - started
    command = "train", data / "tokai", "--from", "default", "--out", work / "tokai.lymphoma"
    for name, options in (("as a command, alone", ["--forget"]), ("as a command", [])):
        found[name] = _timed(*command, *options)["seconds"]
    return found


def main(data: Path, work: Path, *parts: str) -> None:
    work.mkdir(parents=True, exist_ok=True)
    for part in (
        retrain,
        tcga,
        tcga_by_site,
        tcga_model,
        made_up_mosaics,
        real_mosaics,
        small,
        nia,
        scale,
        scale_evaluate,
    ):
        stored = work / f"{part.__name__}.json"
        if not parts or part.__name__ in parts:
            if not stored.exists():
                stored.write_text(json.dumps(part(data, work), default=float))
            print(part.__name__, stored.read_text(), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
