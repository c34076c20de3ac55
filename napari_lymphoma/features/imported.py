"""Feature files in place of an encoder of our own."""

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.features.specs import ImportedSpec
from napari_lymphoma.slides.feature_file import FeatureFile, read_feature_file
from napari_lymphoma.slides.pairing import features_of, fits
from napari_lymphoma.slides.slide import Slide


def imported_spec(features: FeatureFile) -> ImportedSpec:
    return ImportedSpec(name=features.encoder, width=features.width, magnification=features.magnification)


def required_features(slide: Slide) -> FeatureFile:
    if (path := features_of(slide)) is None:
        raise LymphomaError(
            f"{slide.name} has no feature file, which this model reads in place of pixels; "
            "put the slide's .h5 beside it, under the same name."
        )
    features = read_feature_file(path)
    if not fits(features, slide):
        raise LymphomaError(f"{features.name} has tiles outside {slide.name}, so it is another slide's.")
    return features


def check_features(found: ImportedSpec, name: str, wanted: ImportedSpec, whose: str) -> None:
    """`whose` goes before what is wanted, as in "the model needs"."""
    if not wanted.admits(found):
        raise LymphomaError(f"{name} has {found}, and {whose} {wanted}; extract them all in the same way.")
