"""What each command does. Each returns its exit status, or nothing for success."""

import os
import platform
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import napari_lymphoma as api
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import cache_folder, data_folder, readable
from napari_lymphoma.base.versions import versions
from napari_lymphoma.batch.case_answers import case_answers
from napari_lymphoma.batch.cohort_table import TABLE
from napari_lymphoma.batch.jobs import Outcome
from napari_lymphoma.batch.nuclei_runs import Options as NucleusOptions
from napari_lymphoma.cli import alignment, projects, tissue_maps
from napari_lymphoma.cli.bars import Bars
from napari_lymphoma.cli.checking import check_devices
from napari_lymphoma.cli.nuclei import count_nuclei
from napari_lymphoma.cli.terminal import say, show_facts, warn
from napari_lymphoma.evaluation.cross_validation import Split
from napari_lymphoma.features import cache as feature_cache
from napari_lymphoma.features import foundation
from napari_lymphoma.features.devices import gpus
from napari_lymphoma.features.imported import imported_spec
from napari_lymphoma.formats.data_set import read_data_set
from napari_lymphoma.models.model_file import SUFFIX, load_diagnosis_model
from napari_lymphoma.models.tissue_map.recipe import KIND
from napari_lymphoma.project.opening import as_project
from napari_lymphoma.project.tissue_work import find_model
from napari_lymphoma.project.training_data import read_project
from napari_lymphoma.slides import samples
from napari_lymphoma.slides.feature_file import is_feature_file, read_feature_file
from napari_lymphoma.slides.opening import SUFFIXES
from napari_lymphoma.training.recipes import recipe_names
from napari_lymphoma.training.train import ONLY_AN_ARCHIVE

DEMO_PROJECT, DEMO_MODEL, DEMO_TISSUE_MAP = "project", "Synthetic demo", "tissue-map"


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


def _samples(data: Path, source: api.Project | None, label_column: str) -> list[api.Sample]:
    found = read_project(source, label_column) if source else read_data_set(data, label_column)
    warn(*found.notes)
    return found.samples


def _refuse(scheduler: str | None) -> None:
    if scheduler:
        raise LymphomaError(ONLY_AN_ARCHIVE)


def _model(name: str, source: api.Project | None) -> api.Model | api.TissueModel:
    return api.load_model(find_model(source, name) if source else name)


def view(files: list[Path], remember: bool = True, tissue_map: bool = False) -> None:
    if not _has_display():
        raise LymphomaError("There is no display to open a window on; `predict` works without one.")
    # By name, because nothing below the viewer may depend on Qt.
    try:
        launch = import_module("napari_lymphoma.viewer.plugin.launch")
    except ImportError as error:
        raise LymphomaError(f"The window needs Qt; install the `all` extra ({error}).") from error
    launch.run(files, remember=remember, tissue_map=tissue_map)


def project(folder: Path, add: list[Path] | None, table: Path | None) -> int:
    opened = api.open_project(folder, create=True)
    # Slides first, so that the table can give them by name.
    has_added = projects.add_slides(opened, add) if add else True
    has_described = projects.add_table(opened, table) if table else True
    projects.list_cases(opened)
    return int(not (has_added and has_described))


def _say_case_answers(outcomes: list[Outcome]) -> None:
    if any(outcome.job.case and "pool" in outcome.summary for outcome in outcomes):
        for case, answer in case_answers(outcomes, load_diagnosis_model(outcomes[0].job.model)).items():
            if answer.slides > 1:
                say(f"Case {case}, from {answer.basis}: {answer.headline}")


def predict(
    inputs: list[Path],
    out: Path | None,
    model: str | Path | None = None,
    mpp: float | None = None,
    site: str | None = None,
    quick: bool = False,
    gradcam: bool = False,
    guesses: bool = False,
    unjudged: bool = False,
    smallest: float | None = None,
    within: list[str] | None = None,
    scheduler: str | None = None,
    device: str = "auto",
) -> int:
    if out:
        _check_writable(out)
    with Bars() as bars:

        def report(outcome: Outcome) -> None:
            bars.__exit__()
            if outcome.error:
                warn(outcome.error)
                return
            summary = outcome.summary
            # A tissue map's message says both of these itself.
            is_assumed = summary["mpp_source"] == "assumed" and summary.get("kind") != KIND
            assumed = f" Scale assumed: {summary['mpp']:g} µm/px." * is_assumed
            unreadable = summary.get("excluded_tiles", {}).get("unreadable")
            damage = f" {unreadable} tiles could not be decoded." if unreadable else ""
            earlier = " (Finished earlier.)" * (outcome.status == "skipped")
            name = outcome.job.folder.name if out else summary["slide"]
            in_words = f" {summary['nuclear_evidence']}" if summary.get("nuclear_evidence") else ""
            say(f"{name}: {summary['message']}{in_words}{assumed}{damage}{earlier}")

        outcomes = api.predict(
            inputs, out, model, mpp=mpp, site=site, quick=quick, gradcam=gradcam, guesses=guesses,
            unjudged=unjudged, smallest_um=smallest, within=within, device=device, scheduler=scheduler,
            progress=bars, on_outcome=report,
        )  # fmt: skip
    _say_case_answers(outcomes)
    for about in [outcome.summary["model"] for outcome in outcomes if outcome.summary][:1]:
        say(f"{about['name']}: {about['accuracy']}")
    failed = sum(bool(outcome.error) for outcome in outcomes)
    where = f"see {out / TABLE}" if out else "the project has the results"
    say(f"{len(outcomes) - failed} of {len(outcomes)} done; {where}.")
    return int(failed > 0)


def train(
    data: Path,
    out: Path,
    recipe: str,
    parent: str | None,
    forget: bool,
    label_column: str,
    device: str,
    scheduler: str | None,
) -> None:
    source = as_project(data)
    start = _model(parent, source) if parent else api.load_recipe(recipe)
    if out.is_dir():
        raise LymphomaError(f"{out} is a folder; --out needs a file name, such as model{SUFFIX}.")
    if isinstance(start, api.TissueRecipe | api.TissueModel):
        _refuse(scheduler)
        _check_writable(out.parent)
        taught = tissue_maps.trained(data, source, start, readable(out.stem), forget, label_column, device)
        api.save_model(taught, out)
        show_facts(taught.facts())
        return
    labelled = _samples(data, source, label_column)
    _check_writable(out.parent)
    with Bars() as bars:
        model = api.train(
            labelled,
            start,
            name=readable(out.stem),
            keep_old_data=not forget,
            label_store=source.labels.identity() if source else None,
            device=device,
            scheduler=scheduler,
            progress=bars,
        )
    api.save_model(model, out)
    show_facts(model.facts())
    if model.card.before:
        show_facts({"Before": str(model.card.before), "After": str(model.card.after)})
    if source:
        source.models.add(model)
        projects.list_disagreements(source, model)
        say(f"{source.name} now has this model too. Its current model is unchanged.")


def _say_of_cases(metrics: dict[str, Any]) -> None:
    if answers := metrics["answers"].get("case"):
        balanced = metrics["levels"]["case"]["ensemble"]["balanced_accuracy"]
        print(
            "Balanced accuracy per case: {:.1%} (95% interval {:.1%}-{:.1%})".format(
                balanced["value"], *balanced["interval"]
            )
        )
        named, wrongly = answers["named"], answers["named_wrongly"]
        right = f", and {1 - wrongly / named:.1%} of those rightly" if named else ""
        print(f"A diagnosis was named for {named:.1%} of cases{right}.")
    if doubted := [str(each["case"]) for each in metrics["disagreements"]]:
        say(f"It disagrees most with: {', '.join(doubted[:5])}.")


def evaluate(
    data: Path,
    out: Path,
    recipe: str | None,
    model: str | None,
    split: Split,
    label_column: str,
    device: str,
    scheduler: str | None,
) -> None:
    source = as_project(data)
    subject = _model(model, source) if model else api.load_recipe(recipe or "default")
    if not isinstance(subject, api.Recipe):
        _refuse(scheduler)
    if isinstance(subject, api.Model) and split == "site":
        raise LymphomaError("--split site cross-validates a recipe; a finished model is tested as it is.")
    if isinstance(subject, api.TissueRecipe | api.TissueModel):
        if split != "case":
            raise LymphomaError("A tissue map is scored by slide and by stroke, so leave out --split.")
        _check_writable(out)
        tissue_maps.evaluate(data, source, subject, out, label_column, device)
        return
    labelled = _samples(data, source, label_column)
    _check_writable(out)
    with Bars() as bars:
        if isinstance(subject, api.Model):
            result = api.evaluate_model(labelled, subject, device=device, progress=bars)
        else:
            result = api.evaluate_recipe(
                labelled, subject, split, device=device, scheduler=scheduler, progress=bars
            )
        metrics = api.write_evaluation(result, out, bars)
    say(*metrics["warnings"] or [metrics["split_description"]])
    for level, models in metrics["levels"].items():
        accuracy = models["ensemble"]["accuracy"]
        print(
            "Accuracy per {}: {:.1%} (95% interval {:.1%}-{:.1%})".format(
                level, accuracy["value"], *accuracy["interval"]
            )
        )
    _say_of_cases(metrics)
    say(*filter(None, [*metrics["notes"], metrics["caution"], f"See {out / 'report.html'}."]))


def nuclei(inputs: list[Path], out: Path, **options: Any) -> int:
    _check_writable(out)
    return count_nuclei(inputs, NucleusOptions(out, **options))


def align(fixed: Path, moving: Path, out: Path) -> None:
    _check_writable(out.parent)
    alignment.write_alignment(fixed, moving, out)


def report(folder: Path, case: str, out: Path, anonymous: bool) -> None:
    if out.suffix[1:].isalpha() and out.suffix.lower() not in (".pdf", ".html"):
        raise LymphomaError(f"A report cannot be a {out.suffix} file; give a .pdf or an .html.")
    _check_writable(out.parent)
    with Bars() as bars:
        notes = api.write_case_report(api.open_project(folder), case, out, anonymous=anonymous, progress=bars)
    say(*notes)


def recipes() -> None:
    for name in (*recipe_names(), KIND):
        print(f"{name:24}{api.load_recipe(name).description}")


def info(file: str | None, check: bool = False, device: str = "auto") -> int:
    if check:
        return check_devices(device)
    if file is None:
        show_facts(versions() | {"Python": platform.python_version(), "Devices": ", ".join((*gpus(), "cpu"))})
        show_facts({"Labels and models": str(data_folder())})
        cache(clear=False)
    elif file != "default" and (opened := as_project(file)):
        projects.describe_project(opened)
    elif is_feature_file(Path(file)):
        features = read_feature_file(Path(file))
        size = "it has no coords" if features.corners is None else f"{features.boxes[0, 2]} px each"
        show_facts({"Features": str(imported_spec(features)), "Tiles": f"{features.count}; {size}"})
    elif Path(file).suffix.lower() in SUFFIXES or (Path(file).is_dir() and file != "default"):
        with api.open_slide(file) as slide:
            about = slide.description
            levels = ", ".join(f"{width} x {height}" for width, height in about.sizes)
            show_facts({"Slide": slide.name, "Format": about.format, "Levels": levels})
            show_facts({"Pixel size": str(slide.scale or "unknown")})
            if about.bounds:
                show_facts({"Bounds": "x={}, y={}, {} x {}".format(*about.bounds)})
            for note in about.notes:
                show_facts({"Note": note})
            if about.problem:
                show_facts({"Cannot be analysed": f"it {about.problem}"})
    else:
        show_facts(api.load_model(file).facts())
    return 0


def fetch(name: str, folder: Path | None) -> None:
    print(foundation.licence_notice(name), flush=True)
    print(f"{name} is in {foundation.fetch(name, folder)}.")


def cache(clear: bool) -> None:
    if clear:
        feature_cache.prune(0)
    used, limit = feature_cache.size_bytes() / 2**20, feature_cache.limit_bytes() / 2**20
    print(f"Feature cache: {used:.1f} MB of {limit:.0f} MB, in {cache_folder()}")


def _synthetic_model(own: api.Project, slide: Path, annotations: Path) -> api.Model:
    """Fitted once, or each run of the demo would leave another model in its project."""
    for identity, card in own.models.cards().items():
        if card.name == DEMO_MODEL:
            return own.models.load(identity)
    labelled = [api.Sample(slide, annotations=tuple(api.read_annotations(annotations)))]
    with Bars() as bars:
        return api.train(labelled, api.load_model(), name=DEMO_MODEL, keep_old_data=False, progress=bars)


def demo(out: Path) -> int:
    _check_writable(out)
    own = api.open_project(out / DEMO_PROJECT, create=True)
    try:
        slides, model = samples.nia_fields(), api.load_model()
        print(samples.NIA_NOTE)
    except LymphomaError as error:
        say(
            f"{error} Using the synthetic slide instead: it is drawn, not tissue, "
            "and a model is fitted to its annotations."
        )
        slide, annotations = samples.synthetic_slide()
        slides, model = [slide], _synthetic_model(own, slide, annotations)
        api.save_model(model, out / f"synthetic{SUFFIX}")
    own.add(slides)
    own.models.choose(own.models.add(model))
    status = predict([own.folder], out, gradcam=True)
    say("A tissue map of the synthetic slide, which is drawn and not tissue, from 15 strokes:")
    drawn, tissue_map = tissue_maps.demo_map(own)
    status |= predict([drawn], out / DEMO_TISSUE_MAP, tissue_map, gradcam=True)
    if _has_display():
        view(
            [own.folder, *(slide for slide in slides if slide != drawn), drawn],
            remember=False,
            tissue_map=True,
        )
    return status
