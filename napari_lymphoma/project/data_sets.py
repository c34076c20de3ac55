"""`read_data`: a data set is a project, an archive, a manifest or a folder of class folders."""

import logging
from pathlib import Path

from napari_lymphoma.formats.data_set import read_data_set
from napari_lymphoma.project.opening import as_project
from napari_lymphoma.project.project import Project
from napari_lymphoma.project.training_data import read_project
from napari_lymphoma.training.samples import Sample

log = logging.getLogger(__name__)


def read_data(data: str | Path | Project, label_column: str = "label") -> list[Sample]:
    """List the labelled images of a data set, for training or evaluation.

    Parameters
    ----------
    data : str, Path or Project
        A folder of slides or ``.h5`` feature files with one spreadsheet such as ``Case, Diagnosis``,
        or that spreadsheet. Or a manifest (a CSV file with the columns ``file`` and ``label``, and
        optionally ``case``, ``mpp``, ``annotations``, ``site``, ``stain`` and ``patient``), a folder that
        holds a ``manifest.csv``, a folder with a subfolder of images for each class, or a project.
    label_column : str, optional
        The manifest's column of classes. A project gives each slide's labels, or its diagnosis if it has
        none, and its added folders, less what is unticked in the window. With ``"diagnosis"`` it gives
        only diagnoses, each for its whole slide.

    Returns
    -------
    list of Sample
        One for each image.

    Raises
    ------
    LymphomaError
        If there are no images, or a row is faulty or ambiguous. The message names the row.

    Notes
    -----
    What is left out, such as a case with no slide, is logged as a warning. To retrain a model
    so that it forgets labels since deleted, give `train` ``label_store=project.labels.identity()``.

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> import napari_lymphoma as nl
    >>> Image.new("RGB", (224, 224), "purple").save("a.png")
    >>> _ = Path("manifest.csv").write_text("file,label,case\\na.png,FL,patient-1")
    >>> [(sample.name, sample.label, sample.case) for sample in nl.read_data("manifest.csv")]
    [('a.png', 'FL', 'patient-1')]
    >>> _ = nl.open_project("study", create=True).add_table("manifest.csv")
    >>> [(sample.name, sample.label, sample.case) for sample in nl.read_data("study")]
    [('a.png', 'FL', 'patient-1')]
    """
    source = as_project(data) or data
    found = (
        read_project(source, label_column)
        if isinstance(source, Project)
        else read_data_set(source, label_column)
    )
    for note in found.notes:
        log.warning("%s", note)
    return found.samples
