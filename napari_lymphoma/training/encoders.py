"""The encoders that a recipe starts from: pretrained networks, or the samples' own feature files."""

from collections.abc import Sequence

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress
from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.features.specs import EncoderSpec
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.model_file import bundled_model
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.training.recipes import load_diagnosis_recipe
from napari_lymphoma.training.samples import Sample


def pretrained(spec: EncoderSpec, tile_size: int, progress: Progress) -> Encoder:
    """The default recipe's comes with the bundled model, so it needs no download."""
    if spec.kind == "timm":
        (bundled,) = bundled_model().extractor.encoders
        if (bundled.spec, bundled.tile_size) == (spec, tile_size):
            return bundled
    return Encoder.pretrained(spec, tile_size, progress)


def uses_feature_files(samples: Sequence[Sample], start: Recipe | Model) -> bool:
    """They are used if there are no pixels, or if every slide has one and no other encoder was asked for."""
    if isinstance(start, Model):
        return start.imported is not None
    if any(not sample.has_pixels for sample in samples) or start.encoders[0].kind == "imported":
        if start.learns_encoder or len(start.encoders) > 1:
            raise LymphomaError(f"The recipe {start.name} needs the slides' pixels, and not feature files.")
        return True
    is_default = start.encoders == load_diagnosis_recipe("default").encoders
    return is_default and bool(samples) and all(s.features and not s.annotations for s in samples)
