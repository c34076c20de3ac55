"""Train the bundled model on the NIA fields, less those that are offered as samples.

python scripts/train_default.py NIA_FOLDER napari_lymphoma/weights/default.lymphoma
"""

import csv
import sys
from pathlib import Path

from napari_lymphoma.formats.manifest import read_data
from napari_lymphoma.models.model_file import save_model
from napari_lymphoma.training.train import train

SAMPLES = Path(__file__).parents[1] / "sample_data" / "nia-fields.csv"
CREDIT = (
    "NIA / IICBU 2008 lymphoma fields, H&E at 20x, labelled by their authors: Orlov et al. 2010 "
    "(doi:10.1109/TITB.2010.2050695) and Shamir et al. 2008 (doi:10.1007/s11517-008-0380-5). "
    "Encoder: timm resnet18.a1_in1k (Apache-2.0)."
)


def main(data: Path, out: Path) -> None:
    with SAMPLES.open(newline="") as table:
        left_out = {Path(row["file"]).name for row in csv.DictReader(table)}
    samples = [sample for sample in read_data(data) if sample.name not in left_out]
    model = train(samples, name="NIA CLL / FL / MCL", credit=CREDIT)
    save_model(model, out)
    for key, text in model.facts().items():
        print(f"{key}: {text}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
