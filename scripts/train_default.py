"""Train the bundled model on the NIA fields, less those that are offered as samples.

python scripts/train_default.py NIA_FOLDER napari_lymphoma/weights/default.lymphoma
"""

import csv
import sys
from dataclasses import replace
from pathlib import Path

from napari_lymphoma.models.model import Model
from napari_lymphoma.models.model_file import save_model
from napari_lymphoma.project.data_sets import read_data
from napari_lymphoma.training.recipes import make_recipe
from napari_lymphoma.training.tiles import spread_evenly
from napari_lymphoma.training.train import train

SAMPLES = Path(__file__).parents[1] / "sample_data" / "nia-fields.csv"
REMEMBERED_A_FIELD = 2
CREDIT = (
    "NIA / IICBU 2008 lymphoma fields, H&E at 20x, labelled by their authors: Orlov et al. 2010 "
    "(doi:10.1109/TITB.2010.2050695) and Shamir et al. 2008 (doi:10.1007/s11517-008-0380-5). "
    "Encoder: timm resnet18.a1_in1k (Apache-2.0)."
)


def with_less_memory(model: Model) -> Model:
    """Every retraining from this model refits on what it remembers, and a field's tiles are much alike."""
    memory = model.memory
    kept = spread_evenly(memory.rows.source, REMEMBERED_A_FIELD * len(memory.met))
    return replace(model, memory=replace(memory, rows=memory.rows.take(kept), vectors=memory.vectors[kept]))


def main(data: Path, out: Path) -> None:
    with SAMPLES.open(newline="") as table:
        left_out = {Path(row["file"]).name for row in csv.DictReader(table)}
    samples = [sample for sample in read_data(data) if sample.name not in left_out]
    model = train(samples, make_recipe("default", base="tiles"), name="NIA CLL / FL / MCL", credit=CREDIT)
    save_model(with_less_memory(model), out)
    for key, text in model.facts().items():
        print(f"{key}: {text}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
