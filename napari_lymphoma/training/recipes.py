"""Recipes by name, or from a TOML or YAML file."""

import tomllib
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from napari_lymphoma.base.errors import LymphomaError, first_problem
from napari_lymphoma.base.files import read_text
from napari_lymphoma.features.foundation import FOUNDATIONS, describe_foundation
from napari_lymphoma.models.classifiers import make_estimator
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.models.tissue_map.recipe import KIND, TissueRecipe

BUILTIN = Path(__file__).with_name("builtin")
MAX_BYTES = 1 << 20


def recipe_names() -> list[str]:
    """Those that diagnose."""
    names = sorted(path.stem for path in BUILTIN.glob("*.toml"))
    names.remove(KIND)
    return [*sorted(names, key=lambda name: name != "default"), *FOUNDATIONS]


def tissue_recipe_names() -> list[str]:
    return [KIND, *(f"{KIND}:{name}" for name in FOUNDATIONS)]


def _builtin_names() -> list[str]:
    return [*recipe_names(), *tissue_recipe_names()]


def _foundation_settings(name: str) -> dict[str, Any]:
    about = describe_foundation(name)
    return {
        "base": "default",
        "description": f"Foundation model under the default classifiers. Licence: {about.licence}",
        "tiling": {"size": about.tile_size, "mpp": about.mpp},
        "encoders": [{"kind": "foundation", "name": name}],
    }


def _foundation_map_settings(name: str) -> dict[str, Any]:
    return {
        "base": KIND,
        "description": f"A tissue map on {name}. Licence: {describe_foundation(name).licence}",
        "encoder": {"name": name},
        "magnifications": [1, 4],
    }


def _file_settings(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_BYTES)
    try:
        if path.suffix.lower() == ".toml":
            settings = tomllib.loads(text)
        elif any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            # A few nested aliases can stand for gigabytes.
            raise LymphomaError(f"{path.name} uses a YAML alias; write the value out.")
        else:
            settings = yaml.safe_load(text)
    except (tomllib.TOMLDecodeError, yaml.YAMLError, RecursionError) as error:
        raise LymphomaError(f"Cannot read the recipe {path.name}: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise LymphomaError(f"{path.name} is not a recipe: it has no settings.")
    encoders = settings["encoders"] if isinstance(settings.get("encoders"), list) else []
    for encoder in (*encoders, settings.get("encoder")):
        if isinstance(encoder, dict) and isinstance(encoder.get("weights"), str):
            encoder["weights"] = str(path.parent / Path(encoder["weights"]).expanduser())
    return settings


def make_recipe(name: str, **settings: Any) -> Recipe | TissueRecipe:
    """Make a recipe from settings, and check them.

    Parameters
    ----------
    name : str
        For the model's card.
    **settings
        Any attribute of `Recipe`, with a dict for each part. With ``base``, the name of a built-in
        recipe, each of the others replaces that recipe's whole value. With ``base="tissue-map"`` they are
        those of `TissueRecipe`.

    Returns
    -------
    Recipe or TissueRecipe

    Raises
    ------
    LymphomaError
        If a setting is unknown or out of range. The message names it.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> recipe = nl.make_recipe("linear", base="default", classifiers=[{"kind": "logistic"}], folds=3)
    >>> [each.name for each in recipe.classifiers], recipe.tiling.size
    (['logistic'], 224)
    """
    if base := settings.pop("base", None):
        if base not in _builtin_names():
            raise LymphomaError(f"The recipe {name} has the base '{base}', which is not built in.")
        # Whoever chooses the classifiers wants them used.
        own = {"learner": "tiles"} if settings.keys() & {"classifiers", "combiner"} else {}
        settings = load_recipe(base).model_dump() | {"description": ""} | own | settings
    try:
        kind = TissueRecipe if settings.get("kind") == KIND else Recipe
        return kind.model_validate(settings | {"name": name})
    except ValidationError as error:
        raise LymphomaError(f"The recipe {name} is not valid: {first_problem(error)}.") from error


def check_classifiers(recipe: Recipe) -> None:
    """Catch a misspelt parameter now, and not after an hour of encoding."""
    for spec in (*recipe.classifiers, *filter(None, [recipe.combiner])):
        try:
            make_estimator(spec.kind, spec.params | {key: values[0] for key, values in spec.search.items()})
        except (TypeError, IndexError, ValidationError) as error:
            cause = first_problem(error) if isinstance(error, ValidationError) else error
            raise LymphomaError(
                f"The {spec.name} in the recipe {recipe.name} is not valid: {cause}."
            ) from error


def load_recipe(source: str | Path) -> Recipe | TissueRecipe:
    """Load a built-in recipe, or read one from a file.

    Parameters
    ----------
    source : str or Path
        A name that ``napari-lymphoma recipes`` lists, or a TOML or YAML file.

    Returns
    -------
    Recipe or TissueRecipe

    Raises
    ------
    LymphomaError
        If there is no such recipe, or the file is not a valid one.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> nl.load_recipe("cae-stack").encoders[0].kind
    'autoencoder'
    """
    if source in FOUNDATIONS:
        return make_recipe(str(source), **_foundation_settings(str(source)))
    if source in tissue_recipe_names()[1:]:
        return make_recipe(str(source), **_foundation_map_settings(str(source).partition(":")[2]))
    path = BUILTIN / f"{source}.toml" if source in _builtin_names() else Path(source)
    if not path.is_file():
        raise LymphomaError(f"'{source}' is neither a file nor one of: {', '.join([KIND, *recipe_names()])}.")
    settings = {str(key): value for key, value in _file_settings(path).items()}
    return make_recipe(settings.pop("name", path.stem), **settings)


def load_diagnosis_recipe(source: str | Path) -> Recipe:
    recipe = load_recipe(source)
    if isinstance(recipe, TissueRecipe):
        raise LymphomaError(f"{recipe.name} is a recipe for a tissue map, which is taught under Map tissue.")
    return recipe
