"""What each command does. Each returns its exit status, or nothing for success."""

import os
import platform
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import napari_lymphoma as api
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import cache_folder, data_folder, readable
from napari_lymphoma.base.versions import versions
from napari_lymphoma.batch.cohort import TABLE, Outcome
from napari_lymphoma.cli.bars import Bars
from napari_lymphoma.features import cache as feature_cache
from napari_lymphoma.features import foundation
from napari_lymphoma.features.devices import gpus
from napari_lymphoma.models.model_file import SUFFIX
from napari_lymphoma.slides import samples
from napari_lymphoma.slides.opening import SUFFIXES
from napari_lymphoma.training.recipes import recipe_names


def _show(facts: dict[str, str]) -> None:
    for key, text in facts.items():
        print(f"{key}: {text}")


def _check_writable(folder: Path) -> None:
    """Better to find out now than after an hour's training."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise LymphomaError(f"Cannot write in {folder}: {error.strerror}.") from error


def _has_display() -> bool:
    if platform.system() != "Linux":
        return "SSH_CONNECTION" not in os.environ
    offscreen = os.environ.get("QT_QPA_PLATFORM") == "offscreen"
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")) and not offscreen


def view(files: list[Path]) -> None:
    if not _has_display():
        raise LymphomaError("There is no display to open a window on; `predict` works without one.")
    # By name, because nothing below the viewer may depend on Qt.
    try:
        launch = import_module("napari_lymphoma.viewer.plugin.launch")
    except ImportError as error:
        raise LymphomaError(f"The window needs Qt; install the `all` extra ({error}).") from error
    launch.run(files)


def predict(
    inputs: list[Path],
    out: Path,
    model: str | Path = "default",
    mpp: float | None = None,
    gradcam: bool = False,
    guesses: bool = False,
    unjudged: bool = False,
    scheduler: str | None = None,
    device: str = "auto",
) -> int:
    _check_writable(out)
    with Bars() as bars:

        def report(outcome: Outcome) -> None:
            bars.__exit__()
            if outcome.error:
                print(outcome.error, file=sys.stderr)
                return
            summary = outcome.summary
            assumed = f" Scale assumed: {summary['mpp']:g} µm/px." * (summary["mpp_source"] == "assumed")
            unreadable = summary["excluded_tiles"].get("unreadable")
            damage = f" {unreadable} tiles could not be decoded." if unreadable else ""
            earlier = " (Finished earlier.)" * (outcome.status == "skipped")
            print(f"{readable(outcome.job.folder.name)}: {summary['message']}{assumed}{damage}{earlier}")

        outcomes = api.predict(
            inputs, out, model, mpp=mpp, gradcam=gradcam, guesses=guesses, unjudged=unjudged,
            device=device, scheduler=scheduler, progress=bars, on_outcome=report,
        )  # fmt: skip
    for about in [outcome.summary["model"] for outcome in outcomes if outcome.summary][:1]:
        print(f"{about['name']}: {about['accuracy']}")
    failed = sum(bool(outcome.error) for outcome in outcomes)
    print(f"{len(outcomes) - failed} of {len(outcomes)} done; see {out / TABLE}.")
    return int(failed > 0)


def train(
    data: Path, out: Path, recipe: str, parent: str | None, forget: bool, label_column: str, device: str
) -> None:
    start = api.load_model(parent) if parent else api.load_recipe(recipe)
    labelled = api.read_data(data, label_column)
    if out.is_dir():
        raise LymphomaError(f"{out} is a folder; --out needs a file name, such as model{SUFFIX}.")
    _check_writable(out.parent)
    with Bars() as bars:
        model = api.train(
            labelled, start, name=out.stem, keep_old_data=not forget, device=device, progress=bars
        )
    api.save_model(model, out)
    _show(model.facts())
    if model.card.before:
        _show({"Before": str(model.card.before), "After": str(model.card.after)})


def evaluate(
    data: Path, out: Path, recipe: str | None, model: str | None, split: str, label_column: str, device: str
) -> None:
    labelled = api.read_data(data, label_column)
    _check_writable(out)
    with Bars() as bars:
        if model:
            result = api.evaluate_model(labelled, api.load_model(model), device=device, progress=bars)
        else:
            result = api.evaluate_recipe(
                labelled, api.load_recipe(recipe), split, device=device, progress=bars
            )
        metrics = api.write_evaluation(result, out, bars)
    print("\n".join(metrics["warnings"] or [metrics["split_description"]]))
    for level, models in metrics["levels"].items():
        accuracy = models["ensemble"]["accuracy"]
        print(
            "Accuracy per {}: {:.1%} (95% interval {:.1%}-{:.1%})".format(
                level, accuracy["value"], *accuracy["interval"]
            )
        )
    print("\n".join(filter(None, [*metrics["notes"], metrics["caution"], f"See {out / 'report.html'}."])))


def recipes() -> None:
    for name in recipe_names():
        print(f"{name:24}{api.load_recipe(name).description}")


def info(file: str | None) -> None:
    if file is None:
        _show(versions() | {"Python": platform.python_version(), "Devices": ", ".join((*gpus(), "cpu"))})
        _show({"Labels and models": str(data_folder())})
        cache(clear=False)
    elif Path(file).suffix.lower() in SUFFIXES or (Path(file).is_dir() and file != "default"):
        with api.open_slide(file) as slide:
            about = slide.description
            levels = ", ".join(f"{width} x {height}" for width, height in about.sizes)
            _show({"Slide": slide.name, "Format": about.format, "Levels": levels})
            _show({"Pixel size": str(slide.scale or "unknown")})
            if about.bounds:
                _show({"Bounds": "x={}, y={}, {} x {}".format(*about.bounds)})
            for note in about.notes:
                _show({"Note": note})
            if about.problem:
                _show({"Cannot be analysed": f"it {about.problem}"})
    else:
        _show(api.load_model(file).facts())


def fetch(name: str, folder: Path | None) -> None:
    print(foundation.licence_notice(name), flush=True)
    print(f"{name} is in {foundation.fetch(name, folder)}.")


def cache(clear: bool) -> None:
    if clear:
        feature_cache.prune(0)
    used, limit = feature_cache.size_bytes() / 2**20, feature_cache.limit_bytes() / 2**20
    print(f"Feature cache: {used:.1f} MB of {limit:.0f} MB, in {cache_folder()}")


def demo(out: Path) -> int:
    _check_writable(out)
    model = None
    try:
        slides = samples.nia_fields()
        print(samples.NIA_NOTE)
    except LymphomaError as error:
        print(
            f"{error} Using the synthetic slide instead: it is drawn, not tissue, "
            "and a model is fitted to its annotations."
        )
        slide, annotations = samples.synthetic_slide()
        labelled = [api.Sample(slide, annotations=tuple(api.read_annotations(annotations)))]
        with Bars() as bars:
            trained = api.train(
                labelled, api.load_model(), name="Synthetic demo", keep_old_data=False, progress=bars
            )
        slides, model = [slide], out / f"synthetic{SUFFIX}"
        api.save_model(trained, model)
    status = predict(slides, out, model or "default", gradcam=True)
    if _has_display():
        view(slides)
    return status
