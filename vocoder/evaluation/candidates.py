"""From each `-m` to the models that are scored: one, or every checkpoint of a training folder."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from vocoder.errors import VocoderError, blaming
from vocoder.formats.checkpoint import may_hold_weights, read_checkpoint, shards
from vocoder.formats.reading import reading
from vocoder.loading.definition import ModelSource
from vocoder.loading.sources import checkpoints_among, file_names

ORIGINAL = "original"  # what the page calls a recording, so no model may have that name
# In order of trust: step=1000, 1000steps, and a number that ends the name, as in g_00001000.
_STEPS = (r"(?<![a-z])steps?[=_-]?(\d+)", r"(\d+)[_-]?steps?", r"(?<!epoch)(?:^|[_-])(\d+)(?:\.[a-z.]+)?$")
_WEIGHT_NORM_GAINS = ("weight_g", "original0")


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    source: ModelSource
    run: str | None = None  # the name of the training folder that it is from
    step: int | None = None

    @property
    def sample_rate(self) -> int:
        """Refuses a codec or an unknown recipe, before any weights are downloaded."""
        architecture = self.source.describe()
        with blaming(self.name):
            return architecture.recipe.sample_rate

    @property
    def megabytes(self) -> float:
        return sum(part.stat().st_size for part in shards(self.source.files.checkpoint)) / 1e6

    def count_parameters(self) -> int | None:
        """Of the generator alone, though its file may also hold discriminators and an optimiser."""
        if (checkpoint := self.source.files.checkpoint).suffix == ".onnx":
            return None
        tensors = read_checkpoint(checkpoint, self.source.architecture.unused)
        return sum(tensor.size for name, tensor in tensors.items() if not name.endswith(_WEIGHT_NORM_GAINS))


def find_candidates(sources: Sequence[ModelSource]) -> list[Candidate]:
    """Each has a name of its own."""
    if not all(source.entry for source in sources):  # --config and --set are then meant for the others
        sources = [ModelSource(source.model) if source.entry else source for source in sources]
    short = [_short_name(source) for source in sources]
    taken, found = Counter([ORIGINAL]), []
    for source, name in zip(sources, short, strict=True):
        name = name if short.count(name) == 1 else str(source.model)
        taken[name] += 1
        name = name if taken[name] == 1 else f"{name} ({taken[name]})"
        found += _training_run(name, source) or [Candidate(name, source)]
    return found


def _short_name(source: ModelSource) -> str:
    path = Path(str(source.model)).expanduser()
    return (path.exists() and path.absolute().name) or str(source.model)


def _training_run(name: str, source: ModelSource) -> list[Candidate]:
    """Nothing, unless the source is a folder with several checkpoints, or with some in its subfolders."""
    folder = Path(str(source.model)).expanduser()
    if not folder.is_dir():
        return []
    with reading(folder):
        if len(paths := _generators(folder)) == 1:
            return []
        inner = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))
        paths = paths or [path for each in inner for path in _generators(each)]
    places = [path.relative_to(folder) for path in paths]
    found = [
        Candidate(f"{name}/{place.as_posix()}", _checkpoint_source(source, path), name, _step(place))
        for path, place in zip(paths, places, strict=True)
    ]
    return sorted(found, key=lambda each: (each.step is None, each.step))


def _generators(folder: Path) -> list[Path]:
    return [path for name in checkpoints_among(file_names(folder)) if may_hold_weights(path := folder / name)]


def _checkpoint_source(run: ModelSource, checkpoint: Path) -> ModelSource:
    """Lightning keeps the config in the run's folder, and the checkpoints one below it."""
    source = replace(run, model=checkpoint)
    try:
        _ = source.files
    except VocoderError:
        with suppress(VocoderError):
            if isinstance(config := run.files.config, Path):
                return replace(source, config=config)
    return source


def _step(place: Path) -> int | None:
    matches = (re.search(pattern, part, re.IGNORECASE) for part in place.parts[::-1] for pattern in _STEPS)
    return next((int(match[1]) for match in matches if match), None)
