"""One answer for a case, from all of its slides together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from napari_lymphoma.analysis.tiles.findings import (
    in_short,
    leaning_text,
    mixed_text,
    new_site_text,
    record_text,
)
from napari_lymphoma.base.text import counted
from napari_lymphoma.models.calibration import EXCLUDED, UNCERTAIN, UNFAMILIAR, Calibration, call_name
from napari_lymphoma.models.card import Card
from napari_lymphoma.models.pooling import Pool
from napari_lymphoma.models.verdict import Verdict, judge_case


@dataclass(frozen=True, eq=False)
class CaseAnswer:
    card: Card
    verdict: Verdict
    pooled: int
    """How many slides went into it."""
    slides: int
    """How many the case has, of the model's stain."""
    site_text: str
    is_estimate: bool = False

    @classmethod
    def of(
        cls,
        card: Card,
        calibration: Calibration,
        sites: Sequence[str | None],
        pools: Sequence[Pool | None],
        is_unfamiliar: bool,
    ) -> Self:
        """`pools` has None for a slide with no answer; `is_unfamiliar` is whether that is why, for any."""
        # Slides from a site that it has met must not vouch for one from a site that it has not.
        site = max(sites, key=calibration.is_new_site)
        known = [pool for pool in pools if pool]
        none = Verdict(UNFAMILIAR if is_unfamiliar else EXCLUDED)
        verdict = judge_case(calibration.for_site(site), known) if known else none
        return cls(card, verdict, len(known), len(pools), new_site_text(calibration, site))

    def from_samples(self, calls: Sequence[str]) -> Self:
        """`calls` are those of its slides that were only sampled. It is named only if each of them was."""
        is_withheld = self.verdict.call >= 0 and any(call != self.call for call in calls)
        verdict = self.verdict._replace(call=UNCERTAIN) if is_withheld else self.verdict
        return replace(self, verdict=verdict, is_estimate=bool(calls))

    @property
    def call(self) -> str:
        return call_name(self.verdict.call, self.card.classes)

    @property
    def short(self) -> str:
        return in_short(self.verdict, self.card.classes)

    @property
    def basis(self) -> str:
        return f"{self.pooled} of " * (self.pooled < self.slides) + counted(self.slides, "slide")

    @property
    def answer(self) -> str:
        verdict, classes = self.verdict, self.card.classes
        if verdict.probabilities is None:
            return f"{self.short}."
        if verdict.is_mixed:
            return f"{mixed_text(verdict, classes)}."
        return f"{leaning_text(verdict.call, verdict.probabilities, classes)}."

    @property
    def evidence_text(self) -> str:
        verdict = self.verdict
        if verdict.probabilities is None or verdict.is_mixed:
            return ""
        return record_text(verdict, self.card.classes)

    @property
    def headline(self) -> str:
        """With its evidence and its cautions."""
        details = self.site_text, self.evidence_text, self.card.caution
        basis = "Estimate from a sample of the tissue." * self.is_estimate
        return " ".join(filter(None, [basis, self.answer, *(details if self.pooled else ())]))
