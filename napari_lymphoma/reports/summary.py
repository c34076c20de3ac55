"""What summary.json says of a result."""

from typing import Any

from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.base.versions import versions
from napari_lymphoma.models.card import RESEARCH_USE

FORMAT_VERSION = 2


def _evidence(result: TileMap) -> dict[str, Any] | None:
    evidence = result.about.calibration.evidence
    if evidence is None:
        return None
    return {
        name: {"leaned": evidence.leaned[n], "right": evidence.right[n], "interval": evidence.interval(n)}
        for n, name in enumerate(result.classes)
    }


def summarise(result: TileMap) -> dict[str, Any]:
    """The answer, its evidence and its provenance, as plain data."""
    about, findings = result.about, result.findings
    probabilities = findings.verdict.probabilities
    return {
        "format_version": FORMAT_VERSION,
        "slide": about.slide,
        "slide_identity": about.identity,
        "slide_revision": about.revision,
        "call": result.call,
        "message": result.headline,
        "probabilities": (
            None if probabilities is None else dict(zip(result.classes, probabilities.tolist(), strict=True))
        ),
        "evidence": _evidence(result),
        "mixed": findings.verdict.is_mixed,
        "area_share": findings.shares,
        "disagreeing_regions": [
            {"class": result.classes[region.label], "area_mm2": region.mm2, **region.box._asdict()}
            for region in findings.regions
        ],
        "whole_slide": about.complete,
        "guesses": about.guesses,
        "tiles": result.counts(),
        "area_mm2": result.areas(),
        "uncertain_leaning_mm2": result.leaning_areas(),
        "fat_mm2": float(result.mm2[result.is_fat].sum()),
        "excluded_tiles": result.fault_counts(),
        "mpp": about.scale.x,
        "mpp_y": about.scale.y,
        "mpp_source": about.scale.source,
        "model": {
            "name": about.card.name,
            "identity": about.card.identity,
            "validated": about.card.validated,
            "caution": about.card.caution,
            "accuracy": about.card.headline,
        },
        "versions": versions(),
        "use": RESEARCH_USE,
    }
