"""There is no default model, since the wrong one gives noise. This is the error that says so."""

from collections.abc import Sequence
from pathlib import Path

from vocoder.commands.console import UsageError
from vocoder.formats.mel_file import mel_recipe, mel_shapes
from vocoder.jobs.describe import catalog_architectures
from vocoder.mel.recipe import MelRecipe

_ADVICE = "Name the model with -m. There is no default, because the wrong one gives noise."


def no_model(mel: Path | None = None) -> UsageError:
    """Lists the catalog models that fit the mel: by its recipe if it has one, and else by its bands."""
    if mel is None:
        return UsageError(f"{_ADVICE} `vocoder models` lists the catalog; `starter` needs no download.")
    recipes = {name: architecture.recipe for name, architecture in catalog_architectures().items()}
    if stored := mel_recipe(mel):
        fitting, what = [name for name, recipe in recipes.items() if recipe == stored], "recipe"
    else:
        sizes = {size for shape in mel_shapes(mel) for size in shape[-2:]}
        fitting, what = [name for name, recipe in recipes.items() if recipe.bands in sizes], "band count"
    if not fitting:
        return UsageError(f"{_ADVICE} No catalog model has the {what} of {mel}, so give its checkpoint.")
    return UsageError(f"{_ADVICE} These have the {what} of {mel}:{_listed(fitting, recipes)}")


def _describe(recipe: MelRecipe) -> str:
    return f"{recipe.sample_rate} Hz, {recipe.bands} bands from {recipe.fmin:g} to {recipe.fmax:g} Hz"


def _listed(names: Sequence[str], recipes: dict[str, MelRecipe]) -> str:
    width = max(map(len, names))
    return "".join(f"\n  {name:{width}}  {_describe(recipes[name])}" for name in names)
