"""A tissue map as the entries of a model file."""

from zipfile import ZipFile

from napari_lymphoma.base.schema import Record
from napari_lymphoma.features.dense.extractor import DenseExtractor
from napari_lymphoma.features.dense.stain import STAIN_WIDTH
from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.features.specs import FoundationSpec, TimmSpec
from napari_lymphoma.models.container import FORMAT_VERSION, INDEX, pack, read_arrays, read_entry
from napari_lymphoma.models.tissue_map.card import TissueCard
from napari_lymphoma.models.tissue_map.head import TissueHead
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.models.tissue_map.recipe import TissueRecipe
from napari_lymphoma.models.tissue_map.taught import TaughtCells

WEIGHTS, GRAPH = "encoders/0.safetensors", "encoders/0.onnx"
HEAD, TAUGHT = "head.safetensors", "taught.safetensors"


class TissueIndex(Record):
    format_version: int = FORMAT_VERSION
    card: TissueCard
    recipe: TissueRecipe
    encoder: TimmSpec | FoundationSpec
    tile_size: int
    encoder_width: int
    """At one magnification."""


def tissue_entries(model: TissueModel) -> dict[str, bytes]:
    encoder = model.extractor.encoder
    assert isinstance(encoder.spec, TimmSpec | FoundationSpec)
    # The encoder's own settings have no path, where the recipe's may.
    recipe = model.recipe.model_copy(update={"encoder": model.recipe.encoder and encoder.spec})
    width = (len(model.head.weights) - STAIN_WIDTH) // len(recipe.magnifications)
    index = TissueIndex(
        card=model.card, recipe=recipe, encoder=encoder.spec, tile_size=encoder.tile_size, encoder_width=width
    )
    return {
        INDEX: index.model_dump_json(indent=1).encode(),
        WEIGHTS: encoder.weights,
        GRAPH: encoder.graph_for_file(),
        HEAD: pack(vars(model.head)),
        TAUGHT: pack(model.taught.arrays()),
    }


def read_tissue_model(archive: ZipFile, index: TissueIndex) -> TissueModel:
    encoder = Encoder(
        index.encoder, index.tile_size, read_entry(archive, WEIGHTS), read_entry(archive, GRAPH)
    )
    head = TissueHead(**read_arrays(archive, HEAD))
    taught = TaughtCells(index.card.classes, **read_arrays(archive, TAUGHT))
    # Parts that do not fit together fail here, and not on a slide.
    head.read(taught.smoothed[:1])
    if len(head.weights) != STAIN_WIDTH + index.encoder_width * len(index.recipe.magnifications):
        raise ValueError("its classifier does not fit its magnifications")
    counts = len(head.bias), len(index.card.strokes), len(taught.compact().classes)
    if set(counts) != {len(index.card.classes)} or len(set(map(len, taught.arrays().values()))) > 1:
        raise ValueError("its parts have different numbers of classes or cells")
    return TissueModel(
        index.card, index.recipe, DenseExtractor(encoder, index.recipe.magnifications), head, taught
    )
