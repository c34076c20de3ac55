# The public names. lazy_loader reads the imports at run time; type checkers also need `__all__`.

from .analysis.alignment.align import align
from .analysis.alignment.alignment import Alignment
from .analysis.analyse import analyse
from .analysis.nuclei.finding import find_nuclei
from .analysis.nuclei.result import Nuclei
from .analysis.tiles.heatmap import tile_heatmaps
from .analysis.tiles.tilemap import TileMap
from .analysis.tissue_map.result import TissueMap
from .base.errors import LymphomaError
from .batch.cohort import predict
from .evaluation.cross_validation import evaluate_model, evaluate_recipe
from .formats.alignment_file import load_alignment
from .formats.annotation_files import read_annotations
from .models.model import Model
from .models.model_file import load_model, save_model
from .models.recipe import Recipe
from .models.tissue_map.model import TissueModel
from .models.tissue_map.recipe import TissueRecipe
from .project.data_sets import read_data
from .project.opening import open_project
from .project.project import Project
from .reports.case_report import write_case_report
from .reports.evaluation_report import write_evaluation
from .reports.nuclei_folder import write_nuclei
from .reports.result_folder import write_result
from .slides.annotations import Annotation
from .slides.opening import open_slide
from .slides.slide import Slide
from .training.recipes import load_recipe, make_recipe
from .training.samples import Sample
from .training.tissue_map.teaching import score_tissue_map
from .training.train import train

__all__ = [
    "Alignment",
    "Annotation",
    "LymphomaError",
    "Model",
    "Nuclei",
    "Project",
    "Recipe",
    "Sample",
    "Slide",
    "TileMap",
    "TissueMap",
    "TissueModel",
    "TissueRecipe",
    "align",
    "analyse",
    "evaluate_model",
    "evaluate_recipe",
    "find_nuclei",
    "load_alignment",
    "load_model",
    "load_recipe",
    "make_recipe",
    "open_project",
    "open_slide",
    "predict",
    "read_annotations",
    "read_data",
    "save_model",
    "score_tissue_map",
    "tile_heatmaps",
    "train",
    "write_case_report",
    "write_evaluation",
    "write_nuclei",
    "write_result",
]
