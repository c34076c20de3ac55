"""`train` and `evaluate` for a tissue map, and its part of the demo."""

import json
from dataclasses import replace
from pathlib import Path

import napari_lymphoma as api
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import write_text
from napari_lymphoma.base.versions import versions
from napari_lymphoma.cli.bars import Bars
from napari_lymphoma.cli.terminal import say, warn
from napari_lymphoma.models.card import RESEARCH_USE
from napari_lymphoma.models.tissue_map.card import NOT_SCORED
from napari_lymphoma.models.tissue_map.recipe import KIND
from napari_lymphoma.project import tissue_work
from napari_lymphoma.project.training_data import gather_regions
from napari_lymphoma.slides import samples
from napari_lymphoma.training.tissue_map.teaching import fetch_encoder, scored

METRICS_VERSION = 1
DEMO_MAP = "Synthetic node"


def _drawn_map(source: api.Project | None) -> tissue_work.ProjectMap | None:
    """The project's current tissue map, if it has strokes."""
    if source and (current := source.tissue_maps.current):
        stored = source.tissue_maps[current]
        return stored if stored.strokes.labelled() else None
    return None


def _samples(data: Path, source: api.Project | None, label_column: str) -> list[api.Sample]:
    if source is None:
        return api.read_data(data, label_column)
    stored = _drawn_map(source)
    found = gather_regions(source, stored.strokes if stored else source.labels)
    if not found.samples:
        raise LymphomaError(" ".join([f"{source.name} has no strokes to use.", *found.notes]))
    if stored is None:
        warn(f"{source.name} has no strokes of a tissue map, so its labelled regions are used.")
    warn(*found.notes)
    return found.samples


def trained(
    data: Path,
    source: api.Project | None,
    start: api.TissueRecipe | api.TissueModel,
    name: str,
    forget: bool,
    label_column: str,
    device: str,
) -> api.TissueModel:
    stored = _drawn_map(source)
    with Bars() as bars:
        if source and stored and isinstance(start, api.TissueRecipe):
            # The very map that the window shows, with her colours and her smallest region.
            recipe = None if start.name == KIND else start
            fetch_encoder(start, bars)
            model = scored(
                tissue_work.teach(source, stored, recipe=recipe, device=device, progress=bars), bars
            )
            return replace(model, card=model.card.model_copy(update={"name": name}))
        drawn = _samples(data, source, label_column)
        return api.train(drawn, start, name=name, keep_old_data=not forget, device=device, progress=bars)


def evaluate(
    data: Path,
    source: api.Project | None,
    subject: api.TissueRecipe | api.TissueModel,
    out: Path,
    label_column: str,
    device: str,
) -> None:
    if isinstance(subject, api.TissueRecipe):
        card = trained(data, source, subject, subject.name, False, label_column, device).card
        scores, notes = card.scores, card.notes
    else:
        drawn, notes = _samples(data, source, label_column), ()
        with Bars() as bars:
            scores = (api.score_tissue_map(drawn, subject, device=device, progress=bars),)
    if not scores:
        raise LymphomaError(NOT_SCORED)
    metrics = {
        "format_version": METRICS_VERSION,
        "kind": KIND,
        "scores": [score.as_data() for score in scores],
        "notes": notes,
        "versions": versions(),
        "use": RESEARCH_USE,
    }
    write_text(out / "metrics.json", json.dumps(metrics, indent=1, ensure_ascii=False))
    for score in scores:
        say(str(score), *(f"  {name}: {share:.0%}" for name, share in score.right.items()))
    say(*notes, f"See {out / 'metrics.json'}.")


def demo_map(project: api.Project) -> tuple[Path, Path]:
    """Give the demo's project the synthetic slide with some strokes. Returns the slide and the model."""
    slide, maps = samples.synthetic_slide()[0], project.tissue_maps
    (entry,) = project.add([slide])
    if (identity := maps.named(DEMO_MAP)) is None:
        identity = maps.create(DEMO_MAP)
        maps[identity].strokes.edit(entry.identity, api.read_annotations(samples.synthetic_strokes()))
    maps.choose(identity)
    with Bars() as bars:
        return slide, tissue_work.as_file(project, maps[identity], progress=bars)
