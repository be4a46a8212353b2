"""Which files are the inputs, and what each output is called."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from vocoder.errors import VocoderError

PIPE = Path("-")

ARRAY_SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".safetensors", ".mel")
AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".w64")


@dataclass(frozen=True)
class Task:
    source: Path
    target: Path


@dataclass(frozen=True)
class Naming:
    reads: tuple[str, ...]  # the suffixes that count as inputs inside a folder
    ending: str  # replaces the input's suffix

    def into_folder(self, inputs: Sequence[Path], folder: Path | None) -> list[Task]:
        """Outputs that mirror the inputs in `folder`, or else lie beside them."""
        tasks = []
        for given in inputs:
            root, sources = given.parent, [given]
            if given.is_dir():
                root, sources = given, self._files_in(given, folder)
            # Several folders keep their own names, so that `corpus/*` gives what `corpus` gives.
            own_name = _absolute(given).name if root is given and len(inputs) > 1 else ""
            for source in sources:
                place = folder / own_name / source.relative_to(root) if folder else source
                tasks.append(Task(source, place.with_name(place.stem + self.ending)))
        # A rerun finds the last run's outputs among its inputs.
        targets = {task.target for task in tasks if task.target != task.source}
        return [task for task in dict.fromkeys(tasks) if task.source not in targets]

    def _files_in(self, folder: Path, outputs: Path | None) -> list[Path]:
        found = [path for path in _walk(folder, outputs) if path.suffix.lower() in self.reads]
        if not found:
            raise VocoderError(
                f"{folder}: this folder holds no {', '.join(self.reads)} file. "
                "Give files with other suffixes by name."
            )
        return found


def item_target(target: Path, index: int, count: int) -> Path:
    """The output for one item of a batch."""
    return target if count == 1 else target.with_name(f"{target.stem}.{index}{target.suffix}")


def refuse_collisions(tasks: Sequence[Task], count_items: Callable[[Path], int]) -> None:
    """Refuses outputs that would replace an input or each other."""
    tasks = [task for task in tasks if PIPE not in (task.source, task.target)]
    sources = {_absolute(task.source) for task in tasks}
    owners: dict[Path, Task] = {}
    for task in tasks:
        target = _absolute(task.target)
        # An unreadable input has no output, and its own error says more.
        if (target in sources or _same_file(task)) and count_items(task.source):
            raise VocoderError(f"{task.target}: this output is also an input. Choose another with -o.")
        if (owner := owners.setdefault(target, task)) is not task:
            _collide(owner, task)
    # Only a batch's header says how many outputs it has, so it is read only where a name could clash.
    for target, task in owners.items():
        if item := re.fullmatch(r"(.+)\.(0|[1-9][0-9]*)", target.stem):
            batch = owners.get(target.with_name(item[1] + target.suffix))
            if batch and count_items(batch.source) > max(1, int(item[2])):
                _collide(batch, task)


def _collide(first: Task, second: Task) -> NoReturn:
    raise VocoderError(
        f"{first.source} and {second.source} would both be written to {second.target}. "
        "Rename one, or run them separately with different outputs."
    )


def _same_file(task: Task) -> bool:
    try:
        return task.target.samefile(task.source)
    except OSError:
        return False


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (resolve() would ask the disk about every file)


def _walk(folder: Path, outputs: Path | None) -> Iterator[Path]:
    """Every file in name order, except hidden ones and those in the output folder."""

    def fail(error: OSError) -> NoReturn:
        raise VocoderError(f"{error.filename}: {error.strerror}. Check the folder's permissions.")

    seen = {path.resolve() for path in (folder, outputs) if path}
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        names, folders[:] = sorted(folders), []
        for name in names:
            real = Path(parent, name).resolve()
            if not name.startswith(".") and real not in seen:  # links can form a loop
                seen.add(real)
                folders.append(name)
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))
