"""From what the user calls a model to its checkpoint and config on this machine."""

import difflib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from vocoder.common.folders import read_cache, write_cache
from vocoder.errors import VocoderError
from vocoder.formats.checkpoint import file_digest, may_hold_weights
from vocoder.formats.config import embedded_config
from vocoder.loading import catalog

# One model in several formats, best first.
_CHECKPOINT_NAMES = ("bigvgan_generator.pt", "model.safetensors", "pytorch_model.bin", "generator.ckpt")
_CONFIG_NAMES = ("config.json", "config.yaml", "config.yml", "hyperparams.yaml")
_CONFIG_SUFFIXES = (".json", ".yaml", ".yml")
_CHECKPOINT = re.compile(
    r".*\.(safetensors|pt|pth|pth\.tar|bin|ckpt)|checkpoint.*\.pkl|(g_|generator)[^.]*", re.IGNORECASE
)
_TRAINING_STATE = re.compile(
    r"discriminator|optimi[sz]er|scheduler|scaler|rng_state|training_args|^do_|^\.", re.IGNORECASE
)
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)

# A config file, a checkpoint that holds its own config, or the entry of a model published without one.
ConfigSource = Path | catalog.Entry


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
        if isinstance(self.config, catalog.Entry):
            return weights, str(self.config.config)
        return weights, weights if self.config == self.checkpoint else file_digest(self.config)


def locate(model: str | os.PathLike[str], config: str | os.PathLike[str] | None = None) -> ModelFiles:
    """The files of a checkpoint path, folder, catalog name or Hugging Face id, tried in that order."""
    path = Path(model).expanduser()
    given = None if config is None else Path(config).expanduser()
    try:
        if given and not given.is_file():
            raise VocoderError(f"{given}: there is no such config file. Check the path given to --config.")
        if path.exists():
            return _local(path, given)
        if isinstance(model, str):
            if entry := catalog.find(model):
                return _from_catalog(entry, given)
            if _HUB_ID.fullmatch(model) and not path.parent.is_dir() and not _CHECKPOINT.fullmatch(path.name):
                return _from_hub(model, given)
    except OSError as error:
        raise VocoderError(f"{model}: {error.strerror}. Check the path and its permissions.") from None
    close = difflib.get_close_matches(str(model), ["starter", *catalog.published()], n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    raise VocoderError(
        f"{model}: there is no such file, folder or catalog model. {hint}`vocoder models` lists the catalog."
    )


def _local(path: Path, config: Path | None) -> ModelFiles:
    name = Path(os.path.abspath(path)).name  # noqa: PTH100 (resolve() would follow the cache's links)
    if not path.is_dir():
        return ModelFiles(name, config or _config_beside(path), lambda: path)
    names = _file_names(path)
    found = _checkpoints(names)
    if len(found) > 1:  # mels and training state have the same suffixes
        found = [name for name in found if may_hold_weights(path / name)]

    def checkpoint() -> Path:
        return path / _only(found, path, "Give the path of the one to use")

    if len(found) != 1:
        config = config or next((path / usual for usual in _CONFIG_NAMES if usual in names), None)
    return ModelFiles(name, config or _config_beside(checkpoint()), checkpoint)


def _file_names(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if path.is_file())


def _checkpoints(names: Sequence[str]) -> list[str]:
    """One name for each generator."""
    found = [name for name in names if _CHECKPOINT.fullmatch(name) and not _TRAINING_STATE.search(name)]
    best, *others = [name for name in _CHECKPOINT_NAMES if name in found] or [""]
    stem = Path(best).stem
    # BigVGAN's repositories also hold a snapshot from earlier in the same training run.
    same = [name for name in found if name in others or Path(name).stem in (stem, f"{stem}_3msteps")]
    return [name for name in found if name == best or name not in same]


def _only(found: Sequence[str], place: Path | str, fix: str) -> str:
    if not found:
        raise NoCheckpoint(f"{place}: it holds no generator checkpoint. Give the path of the file itself.")
    if len(found) > 1:
        raise VocoderError(f"{place}: it holds several checkpoints ({', '.join(found)}). {fix}.")
    return found[0]


def _config_beside(checkpoint: Path) -> Path:
    names = _file_names(checkpoint.parent)
    usual = [*(checkpoint.stem + suffix for suffix in _CONFIG_SUFFIXES), *_CONFIG_NAMES]
    found = [name for name in usual if name in names][:1]
    found = found or [name for name in names if name.lower().endswith(_CONFIG_SUFFIXES)]
    # Reading the index takes time, so it is tried only with DAC's own suffix or as a last resort.
    if (checkpoint.suffix == ".pth" or len(found) != 1) and embedded_config(checkpoint) is not None:
        return checkpoint
    if len(found) != 1:
        cause = f"several configs are beside it ({', '.join(found)})" if found else "no config is beside it"
        raise VocoderError(f"{checkpoint}: {cause}. Name the model's JSON or YAML config with --config.")
    return checkpoint.parent / found[0]


def _from_catalog(entry: catalog.Entry, config: Path | None) -> ModelFiles:
    def fetch(name: str) -> Path:
        if local := entry.local_file(name):
            return local
        if entry.repo:
            return _download(entry.repo, name)
        raise VocoderError(
            f"{entry.name}: its authors do not publish it on the Hugging Face Hub. Download "
            f"{' and '.join(entry.files)} into one folder from {entry.download_page}, "
            "and give that folder as the model."
        )

    source = config or (fetch(entry.config_file) if entry.config_file else entry)
    return ModelFiles(entry.name, source, lambda: fetch(entry.checkpoint_file))


def _from_hub(repo: str, config: Path | None) -> ModelFiles:
    # Any cached file leads to the snapshot folder, and so to a checkpoint under an unusual name.
    with _hub_errors(repo):
        cached = (catalog.cached_file(repo, name) for name in _CONFIG_NAMES + _CHECKPOINT_NAMES)
        snapshot = next((path.parent for path in cached if path), None)
    names, newly_listed = _repository_files(repo, snapshot)

    def fetch(name: str) -> Path:
        path = snapshot / name if snapshot and (snapshot / name).is_file() else _download(repo, name)
        if newly_listed:
            write_cache(f"files {repo} {path.parent.name}", "\n".join(names).encode())
        return path

    def checkpoint() -> Path:
        fix = f"Fetch the one to use with `hf download {repo} FILE`, and give its path"
        return fetch(_only(_checkpoints(names), repo, fix))

    configs = [name for name in _CONFIG_NAMES if name in names]
    if not (config or configs):
        raise VocoderError(f"{repo}: it holds no config. Name the model's JSON or YAML config with --config.")
    return ModelFiles(repo, config or fetch(configs[0]), checkpoint)


def _repository_files(repo: str, snapshot: Path | None) -> tuple[list[str], bool]:
    """The files at its top, and whether the hub has just listed them.

    The hub's cache may hold only one of several checkpoints, so we keep the whole list in our own.
    """
    import huggingface_hub

    if snapshot and (known := read_cache(f"files {repo} {snapshot.name}")):
        return known.decode().splitlines(), False
    try:
        with _hub_errors(repo):
            return [name for name in huggingface_hub.list_repo_files(repo) if "/" not in name], True
    except VocoderError:
        if snapshot and _checkpoints(names := _file_names(snapshot)):
            return names, False  # offline, with files that another program downloaded
        raise


def _download(repo: str, name: str) -> Path:
    import huggingface_hub

    with _hub_errors(repo):
        return Path(huggingface_hub.hf_hub_download(repo, name))


@contextmanager
def _hub_errors(repo: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except Exception as error:  # network errors belong to whichever HTTP library huggingface_hub uses
        # A failed download hides the server's answer behind "not in the cache".
        reason = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else None
        reason = reason or error
        detail = str(reason).strip().partition("\n")[0] or type(reason).__name__
        if isinstance(reason, errors.GatedRepoError):
            advice = "the model is gated. Accept its terms on its page and run `hf auth login`"
        elif isinstance(reason, errors.RepositoryNotFoundError):
            advice = (
                "no such path or Hugging Face model. Check the name, run `hf auth login` if it is private"
            )
        elif isinstance(reason, errors.HfHubHTTPError):
            advice = f"the Hugging Face Hub refused the download ({detail}). Try again later"
        else:
            advice = f"the download failed ({detail}). Check the network, HF_HUB_OFFLINE and free disk space"
        raise VocoderError(
            f"{repo}: {advice}, or fetch its checkpoint and config another way and give their folder as the "
            "model. The model `starter` needs no download."
        ) from error
