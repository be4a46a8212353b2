"""From what the user calls a model to its checkpoint and config on this machine."""

import difflib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from vocoder.errors import VocoderError
from vocoder.formats.checkpoint import INDEX_SUFFIX, file_digest, may_hold_weights, shards
from vocoder.formats.config import embedded_config
from vocoder.loading import catalog
from vocoder.loading.hub import HubPlace

# One model in several formats, best first.
_CHECKPOINT_NAMES = (
    "bigvgan_generator.pt",
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "generator.ckpt",
)
_CONFIG_NAMES = ("config.json", "config.yaml", "config.yml", "hyperparams.yaml")
_CONFIG_SUFFIXES = (".json", ".yaml", ".yml")
_CHECKPOINT = re.compile(
    r".*\.(safetensors|pt|pth|pth\.tar|bin|ckpt|index\.json)|checkpoint.*\.pkl|(g_|generator)[^.]*",
    re.IGNORECASE,
)
_NO_GENERATOR = re.compile(
    r"discriminator|optimi[sz]er|scheduler|scaler|rng_state|training_args|^do_|^\.|-\d+-of-\d+\.",
    re.IGNORECASE,
)

# A config file, a checkpoint that holds its own config, a dict, or the entry of a model published without
# one.
ConfigSource = Path | catalog.Entry | Mapping[str, Any]


class NoCheckpoint(VocoderError):
    """The config alone is still enough to make mels."""


@dataclass(frozen=True)
class ModelFiles:
    name: str
    config: ConfigSource
    fetch_checkpoint: Callable[[], Path] = field(compare=False)

    @cached_property
    def checkpoint(self) -> Path:
        """Downloaded on first use, if need be."""
        return self.fetch_checkpoint()

    @cached_property
    def digests(self) -> tuple[str, str]:
        """Of the weights, and of the config."""
        weights = file_digest(self.checkpoint)
        if not isinstance(self.config, Path):
            return weights, str(self.config.config if isinstance(self.config, catalog.Entry) else self.config)
        return weights, weights if self.config == self.checkpoint else file_digest(self.config)


def find_config(config: str | os.PathLike[str] | Mapping[str, Any]) -> ConfigSource:
    """A dict, a file or a catalog name."""
    if isinstance(config, Mapping):
        return config
    if (path := Path(config).expanduser()).is_file():
        return path
    if entry := catalog.find(str(config)):
        return entry
    raise VocoderError(f"{path}: there is no such config file or catalog model. Check what --config names.")


def locate(
    model: str | os.PathLike[str], config: str | os.PathLike[str] | Mapping[str, Any] | None = None
) -> ModelFiles:
    """The files of a checkpoint path, folder, catalog name or place on the hub, tried in that order."""
    path = Path(model).expanduser()
    try:
        given = None if config is None else find_config(config)
        if path.exists():
            return _local(path, given)
        if isinstance(model, str):
            if entry := catalog.find(model):
                return _from_catalog(entry, given)
            # A mistyped path must not go to the network.
            is_path = Path(model.partition("/")[0]).is_dir() or (
                model.count("/") == 1 and _CHECKPOINT.fullmatch(path.name)
            )
            if not is_path and (place := HubPlace.parse(model)):
                return _from_hub(model, place, given)
    except OSError as error:
        raise VocoderError(f"{model}: {error.strerror}. Check the path and its permissions.") from None
    close = difflib.get_close_matches(str(model), ["starter", *catalog.published()], n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    raise VocoderError(
        f"{model}: there is no such file, folder or catalog model. {hint}`vocoder models` lists the catalog."
    )


def _local(path: Path, config: ConfigSource | None) -> ModelFiles:
    name = Path(os.path.abspath(path)).name  # noqa: PTH100 (resolve() would follow the cache's links)
    if not path.is_dir():
        return ModelFiles(name, config or _config_beside(path), lambda: path)
    names = file_names(path)
    found = checkpoints_among(names)
    if len(found) > 1:  # mels and training state have the same suffixes
        found = [name for name in found if may_hold_weights(path / name)]

    def checkpoint() -> Path:
        return path / _only(found, path, "Give the path of the one to use")

    if len(found) != 1:
        config = config or next((path / usual for usual in _CONFIG_NAMES if usual in names), None)
    return ModelFiles(name, config or _config_beside(checkpoint()), checkpoint)


def file_names(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if path.is_file())


def checkpoints_among(names: Sequence[str]) -> list[str]:
    """One name for each generator."""
    found = [name for name in names if _CHECKPOINT.fullmatch(name) and not _NO_GENERATOR.search(name)]
    best, *others = [name for name in _CHECKPOINT_NAMES if name in found] or [""]
    stem = Path(best).stem
    # BigVGAN's repositories also hold a snapshot from earlier in the same training run.
    same = [name for name in found if name in others or Path(name).stem in (stem, f"{stem}_3msteps")]
    exported = [name for name in names if name.endswith(".onnx")]
    return [name for name in found if name == best or name not in same] or exported


def _only(found: Sequence[str], place: Path | str, fix: str) -> str:
    if not found:
        raise NoCheckpoint(f"{place}: it holds no generator checkpoint. Give the path of the file itself.")
    if len(found) > 1:
        raise VocoderError(f"{place}: it holds several checkpoints ({', '.join(found)}). {fix}.")
    return found[0]


def _usual_configs(stem: str) -> list[str]:
    """For a checkpoint of this name, best first."""
    cosyvoice = ["cosyvoice2.yaml", "cosyvoice.yaml"] if stem == "hift" else []
    return [*(stem + suffix for suffix in _CONFIG_SUFFIXES), *cosyvoice, *_CONFIG_NAMES]


def _config_beside(checkpoint: Path) -> Path:
    if checkpoint.suffix == ".onnx":
        return checkpoint  # its layers say most of it, and other files beside it are often other models'
    names = [name for name in file_names(checkpoint.parent) if not name.endswith(INDEX_SUFFIX)]
    usual = _usual_configs(checkpoint.stem)
    found = [name for name in usual if name in names][:1]
    found = found or [name for name in names if name.lower().endswith(_CONFIG_SUFFIXES)]
    # Reading the index takes time, so it is tried only with DAC's own suffix or as a last resort.
    if (checkpoint.suffix == ".pth" or len(found) != 1) and embedded_config(checkpoint) is not None:
        return checkpoint
    if len(found) != 1:
        cause = f"several configs are beside it ({', '.join(found)})" if found else "no config is beside it"
        raise VocoderError(f"{checkpoint}: {cause}. Name the model's JSON or YAML config with --config.")
    return checkpoint.parent / found[0]


def _from_catalog(entry: catalog.Entry, config: ConfigSource | None) -> ModelFiles:
    def fetch(name: str) -> Path:
        if local := entry.local_file(name):
            return local
        if entry.repo:
            return HubPlace(entry.repo).download(name)
        raise VocoderError(
            f"{entry.name}: its authors do not publish it on the Hugging Face Hub. Download "
            f"{' and '.join(entry.files)} into one folder from {entry.download_page}, "
            "and give that folder as the model."
        )

    source = config or (fetch(entry.config_file) if entry.config_file else entry)
    return ModelFiles(entry.name, source, lambda: fetch(entry.checkpoint_file))


def _from_hub(name: str, place: HubPlace, config: ConfigSource | None) -> ModelFiles:
    def is_checkpoint(names: Sequence[str]) -> bool:
        return any(checkpoints_among([PurePosixPath(name).name]) for name in names)

    files = place.files(_CONFIG_NAMES + _CHECKPOINT_NAMES, enough_offline=is_checkpoint)
    chosen = PurePosixPath(place.path)
    folder = chosen.parent if place.path in files else chosen
    names = [path.name for path in map(PurePosixPath, files) if path.parent == folder]
    if not names:
        raise VocoderError(f"{name}: the repository has no file or folder `{place.path}`. Check the name.")
    candidates = [chosen.name] if place.path in files else checkpoints_among(names)

    def checkpoint() -> Path:
        fix = f"Name the one to use, as in {place.repo}/{folder / 'FILE'}"
        own = _only(candidates, name, fix)
        path = place.download(str(folder / own))
        companions = [part.name for part in shards(path)] + onnx_companions(own)
        for other in set(companions) & set(names):
            place.download(str(folder / other))
        return path

    if config is None and candidates and candidates[0].endswith(".onnx"):
        config = checkpoint()
    if config is None:
        usual = _usual_configs(chosen.stem)
        if not (configs := [usual_name for usual_name in usual if usual_name in names]):
            raise VocoderError(
                f"{name}: it holds no config. Name a config file or catalog model with --config."
            )
        config = place.download(str(folder / configs[0]))
    return ModelFiles(name, config, checkpoint)


def onnx_companions(name: str) -> list[str]:
    """Where Piper and Vocos keep what an ONNX file does not say."""
    return [f"{name}.json", "config.yaml"] if name.endswith(".onnx") else []
