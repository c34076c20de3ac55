"""`analyse`: one entry for both kinds of model."""

from collections.abc import Callable
from functools import partial
from typing import Any, overload

import shapely

from napari_lymphoma.analysis.focus import Focus
from napari_lymphoma.analysis.tiles.pipeline import Within, classify_tiles
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.mapping import map_tissue
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.features.devices import falling_back
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.tissue import Tissue

NOT_QUICK = "--quick is for a diagnosis, and {} is a tissue map, whose areas need all of the slide."


@overload
def analyse(
    slide: Slide,
    model: Model,
    *,
    region: shapely.Geometry | None = None,
    within: Within | None = None,
    tissue: Tissue | None = None,
    quick: bool = False,
    device: str = "auto",
    progress: Progress = silent,
    focus: Focus = lambda: None,
    on_update: Callable[[Any], None] | None = None,
) -> TileMap: ...
@overload
def analyse(
    slide: Slide,
    model: TissueModel,
    *,
    region: shapely.Geometry | None = None,
    within: Within | None = None,
    tissue: Tissue | None = None,
    quick: bool = False,
    device: str = "auto",
    progress: Progress = silent,
    focus: Focus = lambda: None,
    on_update: Callable[[Any], None] | None = None,
) -> TissueMap: ...
def analyse(
    slide: Slide,
    model: Model | TissueModel,
    *,
    region: shapely.Geometry | None = None,
    within: Within | None = None,
    tissue: Tissue | None = None,
    quick: bool = False,
    device: str = "auto",
    progress: Progress = silent,
    focus: Focus = lambda: None,
    on_update: Callable[[Any], None] | None = None,
) -> TileMap | TissueMap:
    """Apply a model to a slide: classify every tile of its tissue, or map it.

    Parameters
    ----------
    slide : Slide
        Brightfield, and of known pixel size unless it is a camera image.
    model : Model or TissueModel
        A `Model` decides the size and scale of the tiles.
    region : shapely.Geometry, optional
        In level-0 pixels. Only the tiles that it reaches into are analysed.
    within : Within, optional
        From `TissueMap.within`. Only the tiles that lie mostly in those classes are analysed.
    tissue : Tissue, optional
        A mask that the user has corrected, in place of the automatic one.
    quick : bool, optional
        For a `Model`: analyse an even sample of the tiles, and stop once the slide's probabilities are
        settled to within 0.03. The result has rows for those tiles only; see `TileMap.unseen`.
    device : str, optional
        ``auto`` (a GPU if one works), ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
    progress : callable, optional
        Is given each step, and may raise to cancel.
    focus : callable, optional
        Returns the box that the user is looking at, or None. Those tiles are done first.
    on_update : callable, optional
        Is given the result so far, about twice a second. A large slide is then sampled first, so that
        its answer comes early.

    Returns
    -------
    TileMap or TissueMap
        For a `Model` and for a `TissueModel`.

    Raises
    ------
    LymphomaError
        If the slide has no tissue or no pixel size, is too coarse, or is not brightfield.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> with nl.open_slide("slide.tif") as slide:
    ...     result = nl.analyse(slide, nl.load_model("mine.lymphoma"))
    >>> len(result), result.classes[result.leading[0]]
    (6, 'Follicle')
    """
    options: dict[str, Any] = {"tissue": tissue, "progress": progress, "focus": focus, "on_update": on_update}
    work: Callable[..., TileMap | TissueMap]
    if isinstance(model, Model):
        work = partial(classify_tiles, slide, model, region=region, within=within, quick=quick)
    elif quick:
        raise LymphomaError(NOT_QUICK.format(model.card.name))
    else:
        if within is not None:
            region = within.outline if region is None else region.intersection(within.outline)
        work = partial(map_tissue, slide, model, region=region)
    return falling_back(lambda chosen: work(device=chosen, **options), device)
