"""There is no default model, since the wrong one gives noise. This is the error that says so."""

from collections.abc import Mapping
from pathlib import Path

from vocoder.commands.console import UsageError
from vocoder.formats.mel_file import mel_recipe, mel_shapes
from vocoder.formats.token_file import holds_tokens
from vocoder.inputs.kind import InputKind
from vocoder.inputs.mels import Mels
from vocoder.loading.definition import catalog_architectures

_ADVICE = "Name the model with -m. There is no default, because the wrong one gives noise."


def no_model(path: Path | None = None) -> UsageError:
    """Lists the catalog models that fit the input: a mel's by its recipe if it has one, or by its bands."""
    if path is None:
        return UsageError(f"{_ADVICE} `vocoder models` lists the catalog; `starter` needs no download.")
    kinds = {name: architecture.takes for name, architecture in catalog_architectures().items()}
    mels = {name: kind for name, kind in kinds.items() if isinstance(kind, Mels)}
    if holds_tokens(path) and not mel_shapes(path):
        codecs = {name: kind for name, kind in kinds.items() if name not in mels}
        return UsageError(f"{_ADVICE} {path} holds tokens, which do not say whose they are:{_listed(codecs)}")
    if stored := mel_recipe(path):
        fitting, what = {name: kind for name, kind in mels.items() if kind.recipe == stored}, "recipe"
    else:
        sizes = {size for shape in mel_shapes(path) for size in shape[-2:]}
        fitting, what = {name: kind for name, kind in mels.items() if kind.channels in sizes}, "band count"
    if not fitting:
        return UsageError(f"{_ADVICE} No catalog model has the {what} of {path}, so give its checkpoint.")
    return UsageError(f"{_ADVICE} These have the {what} of {path}:{_listed(fitting)}")


def _listed(kinds: Mapping[str, InputKind]) -> str:
    width = max(map(len, kinds))
    return "".join(
        f"\n  {name:{width}}  {kind.sample_rate} Hz, {kind.describe()}" for name, kind in kinds.items()
    )
