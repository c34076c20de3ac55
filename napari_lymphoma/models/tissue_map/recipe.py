"""Everything about a tissue map that is chosen and not learned."""

from typing import Literal

from pydantic import Field, field_validator

from napari_lymphoma.base.schema import Record
from napari_lymphoma.features.specs import FoundationSpec

KIND = "tissue-map"
MAGNIFICATIONS = (0.5, 1, 2, 4, 8)
LARGEST_SMALLEST_UM = 5000


class TissueRecipe(Record):
    """The settings of a tissue map. Get one from ``load_recipe("tissue-map")`` or `make_recipe`.

    Attributes
    ----------
    kind : str
        ``tissue-map``.
    name, description : str
        For people.
    encoder : FoundationSpec or None
        A foundation model, in place of the bundled encoder.
    magnifications : tuple of float
        The pixel sizes at which the encoder sees the slide, in µm: any of 0.5, 1, 2, 4 and 8.
    stain_shrinkage, encoder_shrinkage : float
        How little each kind of feature is trusted: the ridge that is added to its variance of 1.
    smallest_um : float
        The diameter below which a region joins the tissue around it.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> nl.load_recipe("tissue-map").magnifications
    (2.0, 8.0)
    """

    kind: Literal["tissue-map"] = "tissue-map"
    name: str
    description: str = ""
    encoder: FoundationSpec | None = None
    magnifications: tuple[float, ...] = Field((2.0, 8.0), min_length=1, max_length=len(MAGNIFICATIONS))
    stain_shrinkage: float = Field(0.05, ge=1e-3)
    encoder_shrinkage: float = Field(6.0, ge=1e-3)
    smallest_um: float = Field(50, ge=0, le=LARGEST_SMALLEST_UM)

    @field_validator("magnifications")
    @classmethod
    def _fit_the_cells(cls, sizes: tuple[float, ...]) -> tuple[float, ...]:
        if not set(sizes) <= set(MAGNIFICATIONS):
            raise ValueError("each must be 0.5, 1, 2, 4 or 8 µm/px")
        return sizes
