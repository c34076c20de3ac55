"""What summary.json says of a result."""

from typing import Any

from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.base.versions import versions
from napari_lymphoma.models.card import RESEARCH_USE
from napari_lymphoma.models.tissue_map.recipe import KIND

FORMAT_VERSION = 2


def _evidence(result: TileMap) -> dict[str, Any] | None:
    evidence = result.calibration.evidence
    if evidence is None:
        return None
    return {
        name: {"leaned": evidence.leaned[n], "right": evidence.right[n], "interval": evidence.interval(n)}
        for n, name in enumerate(result.classes)
    }


def _sample(result: TileMap) -> dict[str, Any] | None:
    if (sample := result.findings.sample) is None:
        return None
    intervals = sample.intervals
    return {
        "tiles_seen": len(result),
        "tiles_in_sample": sample.tiles,
        "tiles_in_all": sample.out_of,
        "share_seen": len(result) / sample.out_of,
        "settled": sample.is_settled,
        "intervals": None
        if intervals is None
        else dict(zip(result.classes, intervals.tolist(), strict=True)),
    }


def summarise(result: TileMap | TissueMap) -> dict[str, Any]:
    """The answer, its evidence and its provenance, as plain data."""
    about = result.about
    return {
        "format_version": FORMAT_VERSION,
        "slide": about.slide,
        "slide_identity": about.identity,
        "slide_revision": about.revision,
        **(_of_diagnosis(result) if isinstance(result, TileMap) else _of_tissue_map(result)),
        "whole_slide": about.complete,
        "mpp": about.scale.x,
        "mpp_y": about.scale.y,
        "mpp_source": about.scale.source,
        "versions": versions(),
        "use": RESEARCH_USE,
    }


def _of_tissue_map(found: TissueMap) -> dict[str, Any]:
    card = found.about.card
    return {
        "kind": KIND,
        "call": None,
        "message": found.headline,
        "probabilities": None,
        "area_mm2": found.areas(),
        "area_share": found.shares(),
        "regions": {
            each.name: {
                "count": each.regions,
                "median_diameter_um": each.median_diameter_um,
                "largest_mm2": each.largest_mm2,
            }
            for each in found.tally()[:-1]
        },
        "smallest_um": found.about.smallest_um,
        "unreadable_mm2": found.unreadable_mm2,
        "model": {
            "name": card.name,
            "identity": card.identity,
            "accuracy": card.headline,
            "scores": [score.as_data() for score in card.scores],
        },
    }


def _of_diagnosis(result: TileMap) -> dict[str, Any]:
    about, findings = result.about, result.findings
    probabilities = findings.verdict.probabilities
    return {
        "kind": "diagnosis",
        "call": result.call,
        "message": result.headline,
        "probabilities": (
            None if probabilities is None else dict(zip(result.classes, probabilities.tolist(), strict=True))
        ),
        "sample": _sample(result),
        "evidence": _evidence(result),
        "mixed": findings.verdict.is_mixed,
        "area_share": findings.shares,
        "disagreeing_regions": [
            {"class": result.classes[region.label], "area_mm2": region.mm2, **region.box._asdict()}
            for region in findings.regions
        ],
        "within": list(about.within),
        "has_places": about.has_places,
        "site": about.site,
        "new_site": about.calibration.is_new_site(about.site),
        "pool": findings.verdict.pool and findings.verdict.pool.model_dump(),
        "guesses": about.guesses,
        "tiles": result.counts(),
        "area_mm2": result.areas(),
        "uncertain_leaning_mm2": result.leaning_areas(),
        "fat_mm2": float(result.mm2[result.is_fat].sum()),
        "excluded_tiles": result.fault_counts(),
        "model": {
            "name": about.card.name,
            "identity": about.card.identity,
            "learner": about.card.learner,
            "validated": about.card.validated,
            "caution": about.card.caution,
            "accuracy": about.card.headline,
        },
    }
