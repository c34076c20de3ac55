"""The part of a recipe that says how a tile becomes a vector."""

import re
from typing import Annotated, Literal

from pydantic import Field

from napari_lymphoma.base.schema import Record

NOT_NUMBERS = "The encoder gives values that are not numbers, so its weights are unsound."
Colour = Literal["none", "clahe"]
Components = Annotated[int, Field(ge=1, le=4096)]


class Schedule(Record):
    epochs: int = Field(15, ge=1, le=10_000)
    batch_size: int = Field(32, ge=1, le=4096)
    learning_rate: float = Field(1e-3, gt=0)
    patience: int = Field(3, ge=1)
    max_steps: int | None = Field(None, ge=1)
    """A cap on the batches in one epoch, for machines that cannot afford them all."""


class TimmSpec(Record):
    kind: Literal["timm"] = "timm"
    # No hub prefix: a name in a shared model file must not be able to start a download.
    name: str = Field(pattern=r"^[\w.-]+$")
    stage: int | None = Field(None, ge=0, le=64)
    input_size: int | None = Field(None, ge=32, le=1024)
    weights: str | None = None
    finetune: Schedule | None = None
    components: Components | None = None


class AutoencoderSpec(Record):
    kind: Literal["autoencoder"] = "autoencoder"
    schedule: Schedule = Schedule()
    components: Components = 50


class FoundationSpec(Record):
    kind: Literal["foundation"] = "foundation"
    name: str
    weights: str | None = None
    components: Components | None = 128


class HandcraftedSpec(Record):
    kind: Literal["handcrafted"] = "handcrafted"
    components: Components | None = None


class NuclearSpec(Record):
    kind: Literal["nuclear"] = "nuclear"
    components: Components | None = None


class ImportedSpec(Record):
    """Another program's encoder, of which there are only the feature files."""

    kind: Literal["imported"] = "imported"
    name: str = ""
    width: int = Field(ge=1)
    magnification: float | None = None
    components: Components | None = None

    def __str__(self) -> str:
        at = f" at {self.magnification:g}x" if self.magnification else ""
        return f"{self.width} features a tile" + (f" from {self.name}" if self.name else "") + at

    def admits(self, other: "ImportedSpec") -> bool:
        """What a file does not say of itself cannot be held against it."""
        names = {re.sub(r"[\W_]", "", spec.name.casefold()) for spec in (self, other)} - {""}
        magnifications = {self.magnification, other.magnification} - {None}
        return self.width == other.width and len(names) < 2 and len(magnifications) < 2


NetworkSpec = TimmSpec | AutoencoderSpec | FoundationSpec
EncoderSpec = Annotated[
    NetworkSpec | HandcraftedSpec | NuclearSpec | ImportedSpec, Field(discriminator="kind")
]


def is_learned(spec: EncoderSpec) -> bool:
    """Whether the encoder is fitted to the user's tiles, and so must never see a test case."""
    return spec.kind == "autoencoder" or (spec.kind == "timm" and spec.finetune is not None)


class Augmentation(Record):
    kind: Literal["turns", "mild"] = "turns"
    copies: int = Field(0, ge=0, le=100)
    balance: bool = False
    """Give rarer classes more copies, until all are about as large as the largest."""
