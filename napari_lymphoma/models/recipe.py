"""A recipe: everything about a model that is chosen and not learned."""

from typing import Literal, Self

from pydantic import Field, JsonValue, model_validator

from napari_lymphoma.base.schema import Record
from napari_lymphoma.features.extractor import Preparation
from napari_lymphoma.features.specs import Augmentation, Colour, EncoderSpec, is_learned
from napari_lymphoma.slides.grid import Tiling

ClassifierKind = Literal[
    "random_forest", "svm", "mlp", "adaboost", "extra_trees", "xgboost", "logistic", "gradient_boosting"
]  # fmt: skip


Learner = Literal["tiles", "pooled", "attention"]
LEARNERS: dict[Learner, str] = {
    "tiles": "tile ensemble",
    "pooled": "pooled features",
    "attention": "attention",
}


class AttentionSpec(Record):
    hidden: int = Field(64, ge=2, le=1024)
    steps: int = Field(400, ge=1, le=100_000)
    learning_rate: float = Field(3e-3, gt=0)
    weight_decay: float = Field(1.0, ge=0)
    dropout: float = Field(0.25, ge=0, lt=1)
    noise: float = Field(0.75, ge=0)
    """The spread of the random shift that each bag is given, beside that of a feature."""


class ClassifierSpec(Record):
    kind: ClassifierKind
    params: dict[str, JsonValue] = {}
    search: dict[str, list[JsonValue]] = {}
    """Values to try at random, `trials` times, on held-out training cases."""
    trials: int = Field(6, ge=1, le=200)
    encoder: int | None = Field(None, ge=0)
    """Give this classifier one encoder's features alone, counting from 0."""

    @property
    def name(self) -> str:
        kind = self.kind.replace("_", " ")
        kind = {"svm": "SVM", "mlp": "MLP", "adaboost": "AdaBoost", "xgboost": "XGBoost"}.get(kind, kind)
        return kind if self.encoder is None else f"{kind} on encoder {self.encoder}"


class Recipe(Record):
    """Everything about a model that is chosen and not learned.

    Make one with `load_recipe` or `make_recipe`. docs/recipes.md lists the settings of each part.

    Attributes
    ----------
    name, description : str
        For people.
    tiling : Tiling
        The size and scale of a tile.
    colour : str
        ``none``, or ``clahe`` to even out the contrast.
    augmentation : Augmentation
        The turned or distorted copies of each tile to train on.
    encoders : tuple of EncoderSpec
        What turns a tile into a vector.
    learner : str
        ``tiles`` gives each tile its slide's label, and fits the `classifiers`. ``pooled`` and
        ``attention`` learn from whole cases. ``auto`` chooses among the three if each case has a
        diagnosis, and is ``tiles`` otherwise.
    attention : AttentionSpec
        The size and schedule of that learner's network.
    classifiers : tuple of ClassifierSpec
        What turns a tile's vector into probabilities.
    combiner : ClassifierSpec or None
        The meta-classifier. Without one, the classifiers are averaged.
    folds : int
        Of the cross-validation that scores and calibrates the model.
    max_tiles : int
        The most tiles to train the `classifiers` on, taken evenly from the images.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> recipe = nl.load_recipe("default")
    >>> recipe.tiling.size, recipe.tiling.mpp, recipe.learns_encoder
    (224, 0.5, False)
    """

    name: str
    description: str = ""
    tiling: Tiling = Tiling()
    colour: Colour = "none"
    augmentation: Augmentation = Augmentation()
    encoders: tuple[EncoderSpec, ...] = Field(min_length=1, max_length=8)
    learner: Learner | Literal["auto"] = "tiles"
    attention: AttentionSpec = AttentionSpec()
    classifiers: tuple[ClassifierSpec, ...] = Field(min_length=1, max_length=16)
    combiner: ClassifierSpec | None = None
    folds: int = Field(5, ge=2, le=10)
    max_tiles: int = Field(8000, ge=4)

    @model_validator(mode="after")
    def _check_classifiers(self) -> Self:
        if any((spec.encoder or 0) >= len(self.encoders) for spec in self.classifiers):
            raise ValueError("a classifier names an encoder that is not in the list")
        if len({spec.name for spec in self.classifiers}) < len(self.classifiers):
            raise ValueError("each kind of classifier can be used once for each encoder")
        tiling = self.tiling
        is_as_scanned = (tiling.mpp, tiling.parts, tiling.cells, self.colour) == (0.5, None, False, "none")
        if any(spec.kind == "nuclear" for spec in self.encoders) and not is_as_scanned:
            raise ValueError("the nuclear encoder needs plain tiles at 0.5 µm/px, in their own colours")
        return self

    @property
    def preparation(self) -> Preparation:
        """Everything that happens to a tile before an encoder sees it."""
        return Preparation(self.tiling, self.colour, self.augmentation.kind)

    @property
    def learns_encoder(self) -> bool:
        """Whether an encoder is trained or fine-tuned, which is slow without a GPU."""
        return any(is_learned(spec) for spec in self.encoders)
