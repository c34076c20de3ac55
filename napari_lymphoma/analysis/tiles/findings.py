"""What a result comes to for the whole slide, and the sentences that say so."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_lymphoma.models.calibration import EXCLUDED, UNFAMILIAR, Calibration
from napari_lymphoma.models.card import Card
from napari_lymphoma.models.sample_verdict import Sampled
from napari_lymphoma.models.verdict import Verdict
from napari_lymphoma.slides.source import Box
from napari_lymphoma.training.stains import stain_key

GUESS_LABEL = "Guesses on unfamiliar tissue, shown on request: they are not evidence."
ESTIMATE_LABEL = "An estimate: only a sample of the tissue has been analysed."
UNEVEN = (
    "In all, {} has been analysed. The map and its areas show all of that, but the estimate leaves out "
    "what was chosen for being in view or in doubt."
)
MET = "The model was taught on this image, so its answer here is no test of it."
TEACH_IT = " until you teach it your own cases in Retrain"
UNFAMILIAR_MEANS = "Unfamiliar does not mean benign, and it does not mean malignant."
UNFAMILIAR_IN_SHORT = "Unfamiliar"
NEAR_TIE = 0.1
NO_EVIDENCE = "There is no count of unseen cases behind this answer."


class Region(NamedTuple):
    """Touching tiles that lean to another class than their slide does."""

    label: int
    mm2: float
    box: Box
    place: str


def percent(share: float) -> str:
    """A little is never shown as nothing, nor nearly all as all."""
    if 0 < share < 0.01:
        return "under 1%"
    if 0.99 < share < 1 - 1e-9:
        return "over 99%"
    return f"{share:.0%}"


def limits_text(low: float, high: float) -> str:
    """Rounded outwards, so that what is shown holds the interval."""
    return f"{np.floor(100 * low):.0f}-{np.ceil(100 * high):.0f}%"


def sample_text(sample: Sampled, card: Card) -> str:
    unfamiliar = f"{limits_text(*sample.unfamiliar)} would be unfamiliar"
    if sample.intervals is None:
        return f"If all of it were analysed, {unfamiliar} (95% sampling interval)."
    order = np.argsort(-sample.intervals.sum(1))
    each = ", ".join(f"{card.classes[n]} {limits_text(*sample.intervals[n])}" for n in order)
    focus = ", unless a small focus has been missed" * (card.learner == "attention")
    return (
        f"If all of it were analysed, the probabilities would be {each} (95% sampling interval){focus}."
        + " It could also prove mostly unfamiliar, and get no subtype." * (sample.unfamiliar[1] > 0.5)
        + " To name it, all of the slide must be analysed." * sample.is_withheld
    )


def place_name(box: Box, whole: Box) -> str:
    across = int(3 * (box.x + box.width / 2 - whole.x) / whole.width)
    down = int(3 * (box.y + box.height / 2 - whole.y) / whole.height)
    return f"{('upper', '', 'lower')[down]} {('left', 'middle', 'right')[across]}".strip()


def leaning_text(call: int, probabilities: np.ndarray, classes: tuple[str, ...]) -> str:
    order = np.argsort(-probabilities)
    each = ", ".join(f"{classes[n]} {probabilities[n]:.0%}" for n in order)
    lead = classes[order[0]]
    return f"{lead} ({each})" if call >= 0 else f"Uncertain, leaning to {lead} ({each})"


def mixed_text(verdict: Verdict, classes: tuple[str, ...]) -> str:
    assert verdict.pool
    shares = sorted(zip(verdict.pool.sure, classes, strict=True), reverse=True)
    parts = ", ".join(f"{percent(share)} to {name}" for share, name in shares if share >= 0.01)
    return f"Mixed: {parts.replace(' to ', ' of the tissue that counts points to ', 1)}"


def in_short(verdict: Verdict, classes: tuple[str, ...]) -> str:
    """For a list."""
    if verdict.call == UNFAMILIAR:
        return UNFAMILIAR_IN_SHORT
    if verdict.probabilities is None:
        return "No subtype"
    if verdict.is_mixed:
        return "Mixed"
    leading = classes[int(verdict.probabilities.argmax())]
    return leading if verdict.call >= 0 else f"Uncertain, leans to {leading}"


def record_text(verdict: Verdict, classes: tuple[str, ...]) -> str:
    """For a leaning that is not mixed: how such leanings turned out, and why this one is not named."""
    assert verdict.probabilities is not None
    if verdict.evidence is None:
        return NO_EVIDENCE
    first, second = np.argsort(-verdict.probabilities)[:2]
    sentences = [verdict.evidence.sentence(first, classes[first])]
    if verdict.call < 0 and verdict.probabilities[first] - verdict.probabilities[second] < NEAR_TIE:
        sentences.append(f"This one is nearly a tie with {classes[second]}.")
    elif verdict.nameable and first not in verdict.nameable:
        sentences.append(f"That is too little for it ever to name {classes[first]}, however sure it is.")
    return " ".join(sentences)


def other_stain_text(card: Card, stain: str | None) -> str:
    if card.stain and stain and stain_key(stain) != stain_key(card.stain):
        return f"The model is for {card.stain}, and this slide is {stain}, so do not rely on its answer."
    return ""


def new_site_text(calibration: Calibration, site: str | None) -> str:
    if not calibration.is_new_site(site):
        return ""
    why = f"The model has not met the site {site}" if site else "No site is given for this slide"
    if calibration.by_site is None:
        return f"{why}, and it has not been tested on a new site, so it names no diagnosis."
    return f"{why}, so it is held to the stricter test for a new site."


@dataclass(frozen=True, eq=False)
class Findings:
    card: Card
    verdict: Verdict
    shares: dict[str, float]
    """Of the tissue other than fat: what leans to each class, what is unfamiliar and what is excluded."""
    regions: tuple[Region, ...]
    """Largest first."""
    mismatch_text: str = ""
    """Why the model's own record does not hold for this slide: its site, or its stain."""
    sample: Sampled | None = None

    @property
    def _by_area(self) -> list[str]:
        return sorted((name for name, share in self.shares.items() if share), key=lambda n: -self.shares[n])

    @property
    def answer(self) -> str:
        call, probabilities, is_mixed, *_ = self.verdict
        if self.sample and probabilities is None and self.sample.unfamiliar[0] <= 0.5:
            return "That is too little to say whether the model knows this tissue."
        if call == UNFAMILIAR:
            if any(self.shares[name] for name in self.card.classes):
                return (
                    f"Most of this tissue ({percent(self.shares['unfamiliar'])}) is unfamiliar, so the model "
                    "offers no subtype; to teach it, label some of the uncoloured tissue in Retrain."
                )
            return (
                "This tissue is unfamiliar: the model was taught nothing like it, and offers no subtype"
                f"{TEACH_IT}."
            )
        if call == EXCLUDED or probabilities is None:
            cause = "every tile was excluded for its quality" if self._by_area else "there is only fat here"
            return f"No subtype: {cause}."
        if is_mixed and self.card.learner == "attention":
            return f"{mixed_text(self.verdict, self.card.classes)}."
        if is_mixed:
            parts = [f"{percent(self.shares[n])} to {n}" for n in self._by_area if n in self.card.classes]
            return f"Mixed: {', '.join(parts).replace(' to ', ' of the area leans to ', 1)}."
        return f"{leaning_text(call, probabilities, self.card.classes)}."

    @property
    def evidence_text(self) -> str:
        """For the slide's leaning; on a mixed slide, for its two largest classes."""
        probabilities, classes = self.verdict.probabilities, self.card.classes
        if probabilities is None:
            return ""
        if (evidence := self.verdict.evidence) is None or not self.verdict.is_mixed:
            return record_text(self.verdict, classes)
        largest = [classes.index(name) for name in self._by_area if name in classes][:2]
        if self.card.learner == "attention" and self.verdict.pool:
            largest = np.argsort(self.verdict.pool.sure)[::-1][:2].tolist()
        return " ".join(evidence.sentence(label, classes[label]) for label in largest)

    @property
    def _area_text(self) -> str:
        unsaid = [n for n in self._by_area if not (self.verdict.is_mixed and n in self.card.classes)]
        if self.card.learner == "attention":  # Most of a slide has no say, so its leanings would mislead.
            unsaid = [name for name in unsaid if name not in self.card.classes]
        if len(self._by_area) < 2 or not unsaid:
            return ""
        verbs = {name: "leans to" if name in self.card.classes else "is" for name in unsaid}
        parts = ", ".join(f"{percent(self.shares[name])} {verb} {name}" for name, verb in verbs.items())
        return f"{'The rest' if self.verdict.is_mixed else 'By area'}: {parts}."

    @property
    def _region_text(self) -> str:
        if not self.regions:
            return ""
        largest, count = self.regions[0], len(self.regions)
        where = f"of {largest.mm2:.3g} mm² at the {largest.place}"
        name = self.card.classes[largest.label]
        if count == 1:
            return f"A region {where} leans to {name}."
        return f"{count} regions differ from the rest. The largest, {where}, leans to {name}."

    @property
    def details(self) -> list[str]:
        """The sentences that must go with the answer."""
        of_sample = (
            [sample_text(self.sample, self.card)] if self.sample and self.verdict.call != EXCLUDED else []
        )
        if self.verdict.probabilities is None:
            return of_sample
        sentences = (
            *of_sample,
            self.mismatch_text,
            self.evidence_text,
            self.card.caution,
            self._area_text,
            self._region_text,
        )
        return list(filter(None, sentences))
