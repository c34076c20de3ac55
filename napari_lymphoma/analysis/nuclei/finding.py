"""Finding nuclei, as a notebook or the command line does it."""

import shapely

from napari_lymphoma.analysis.nuclei.result import Nuclei, changed_scoring
from napari_lymphoma.analysis.nuclei.scoring import THRESHOLD, Scoring
from napari_lymphoma.analysis.nuclei.search import Search
from napari_lymphoma.analysis.nuclei.store import BlockStore
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.features.nuclei.detectors import BUILT_IN
from napari_lymphoma.slides.annotations import valid_area
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.tissue import Tissue


def on_the_slide(region: shapely.Geometry, slide: Slide) -> shapely.Geometry:
    if not isinstance(region, shapely.Geometry):
        raise LymphomaError(
            "A region must be a shapely geometry, such as shapely.box(left, top, right, bottom)."
        )
    inside = valid_area(valid_area(region).intersection(slide.bounds.polygon))
    if inside.is_empty:
        raise LymphomaError(f"That region has no area on {slide.name}.")
    return inside


def find_nuclei(
    slide: Slide,
    *,
    stain: str | None = None,
    region: shapely.Geometry | None = None,
    threshold: float = THRESHOLD,
    tissue: Tissue | None = None,
    detector: str = BUILT_IN,
    device: str = "auto",
    progress: Progress = silent,
) -> Nuclei:
    """Find and measure the nuclei of a slide in H&E, or in an immunostain with DAB.

    Parameters
    ----------
    slide : Slide
        Its pixel size must be the file's own or the user's, and 1.1 µm or finer.
    stain : {"he", "dab"}, optional
        The default is what the slide's colours suggest.
    region : shapely.Geometry, optional
        In level-0 pixels. The default is the whole slide.
    threshold : float, optional
        The mean density of DAB from which a nucleus is positive.
    tissue : Tissue, optional
        A painted mask, outside which nothing is counted.
    detector : {"built-in", "instanseg"}, optional
        InstanSeg needs its extra, and downloads its model the first time.
    device : str, optional
        For InstanSeg. The built-in detector runs on the processor.
    progress : callable, optional
        Is given each step, and may raise to cancel.

    Returns
    -------
    Nuclei

    Raises
    ------
    LymphomaError
        If the pixel size is unknown or too coarse, or the slide is not colour brightfield.

    Examples
    --------
    >>> import shapely
    >>> import napari_lymphoma as nl
    >>> with nl.open_slide("ki67.tif") as slide:
    ...     print(nl.find_nuclei(slide, region=shapely.box(0, 0, 128, 256)).count)
    32
    """
    scoring = changed_scoring(Scoring(), stain=stain and stain.lower(), threshold=threshold)
    search = Search.of(slide, tissue, detector, BlockStore.temporary(), progress)
    region = None if region is None else on_the_slide(region, slide)
    search.cover(region, device, progress)
    return Nuclei(search, scoring, region)
