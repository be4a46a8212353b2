"""From a command's inputs and `-o` to its tasks: which files are inputs, and what each output is called."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, NoReturn

from vocoder.errors import UsageError, VocoderError
from vocoder.formats.own_files import stored_fingerprint

PIPE = Path("-")

_ARRAYS = (".npy", ".npz", ".pt", ".pth", ".safetensors", ".mel")
_AUDIO = (
    ".wav",
    ".flac",
    ".ogg",
    ".oga",
    ".opus",
    ".mp3",
    ".m4a",
    ".aac",
    ".webm",
    ".aif",
    ".aiff",
    ".au",
    ".caf",
    ".w64",
)
_ITEM = re.compile(r"(.+)\.(0|[1-9][0-9]*)")  # the stem of one item of a batch


class Naming(NamedTuple):
    reads: tuple[str, ...]  # the suffixes that count as inputs inside a folder
    ending: str  # replaces the input's suffix
    writes: tuple[str, ...]  # the suffixes that make `-o` a file

    def in_format(self, suffix: str) -> "Naming":
        # Training code looks for a plain mel under its recording's stem.
        stem = "" if suffix == ".npy" else self.ending.rpartition(".")[0]
        return self._replace(ending=stem + suffix)


DECODE = Naming(_ARRAYS, ".wav", (".wav", ".flac"))
RESYNTH = Naming(_AUDIO, ".resynth.wav", (".wav", ".flac"))
MEL = Naming(_AUDIO, ".mel.npz", (".npz", ".npy"))


@dataclass(frozen=True)
class Task:
    source: Path
    target: Path
    in_folder: bool = False  # found there, not given by name
    overwrite: bool = False
    target_was_chosen: bool = False  # with -o. Only then may it replace a file that we did not write
    target_is_input: bool = False


class Plan(NamedTuple):
    tasks: list[Task]
    passed_over: tuple[Path, ...] = ()  # files in the folders that are neither inputs nor outputs
    folder: Path | None = None  # the one that -o names


def plan(
    inputs: Sequence[Path],
    output: str | None,
    naming: Naming,
    *,
    overwrite: bool = False,
    raw: bool = False,
    scheduler: str | None = None,
    format: str | None = None,
) -> Plan:
    """Refuses the mistakes that need no model."""
    single = len(inputs) == 1 and not inputs[0].is_dir()
    target = Path(output) if output else PIPE if PIPE in inputs else None
    piped = PIPE in (*inputs, target)
    if piped and not single:
        raise UsageError("With `-` for stdin or stdout, give one input and no folder.")
    if piped and scheduler:
        raise UsageError("A cluster's workers cannot reach stdin or stdout. Drop --scheduler, or use files.")
    if raw and target != PIPE:
        raise UsageError("--raw applies to stdout. Add `-o -`.")
    if target == PIPE and sys.stdout.isatty():
        raise UsageError("stdout is a terminal. Pipe it into a program, or name a file with -o.")
    is_folder = target is None or (target != PIPE and target.is_dir()) or str(output).endswith(("/", os.sep))
    is_file = target == PIPE or (target is not None and target.suffix.lower() in naming.writes)
    if is_folder and piped:
        raise UsageError(f"{output}: stdin has no name to give its output. Name a file with -o.")
    if not is_folder and single and not is_file:
        if not Path(str(output)).suffix and not inputs[0].exists():  # a folder would suit this output
            raise UsageError(f"{inputs[0]}: there is no such file or folder. Check the path.")
        raise UsageError(
            f"{output}: the suffix picks the format. End the name with {' or '.join(naming.writes)}, "
            "or with / for a folder."
        )
    if target and not is_folder and not single and (is_file or target.exists()):
        raise UsageError(f"{output}: several inputs need a folder, not a file. Name one with -o.")
    if format:
        _check_format(format, target, is_file=single and not is_folder)
        naming = naming.in_format(f".{format}")
    found = (
        Plan([Task(inputs[0], target)])
        if target and single and not is_folder
        else _mirror(inputs, target, naming)
    )
    is_input = _input_finder([task.source for task in found.tasks])
    tasks = [
        replace(
            task, overwrite=overwrite, target_was_chosen=bool(output), target_is_input=is_input(task.target)
        )
        for task in found.tasks
    ]
    return found._replace(tasks=tasks)


def _check_format(format: str, target: Path | None, is_file: bool) -> None:
    if not target:
        if format == "npy":
            raise UsageError(
                "--format npy needs a folder of its own, since a plain .npy does not show who wrote it. "
                "Name one with -o."
            )
    elif target == PIPE:
        if format != "wav":
            raise UsageError(f"stdout cannot carry --format {format}. Drop it, or name a folder with -o.")
    elif is_file and target.suffix.lower() != f".{format}":
        raise UsageError(f"{target}: its suffix contradicts --format {format}. Change one of them.")


def _mirror(inputs: Sequence[Path], folder: Path | None, naming: Naming) -> Plan:
    """Outputs that mirror the inputs in `folder`, or else lie beside them."""
    tasks: dict[tuple[Path, Path], Task] = {}
    others = []
    for given in inputs:
        root, sources = given.parent, [given]
        if in_folder := given.is_dir():
            root, files = given, list(_walk(given, folder))
            sources = [path for path in files if path.suffix.lower() in naming.reads]
            others += [path for path in files if path.suffix.lower() not in naming.reads]
        if not sources:
            raise VocoderError(
                f"{given}: this folder holds no {', '.join(naming.reads)} file. Give files with other "
                "suffixes by name."
            )
        # Several folders keep their own names, so that `corpus/*` gives what `corpus` gives.
        own_name = _absolute(given).name if in_folder and len(inputs) > 1 else ""
        for source in sources:
            place = folder / own_name / source.relative_to(root) if folder else source
            target = place.with_name(place.stem + naming.ending)
            tasks.setdefault((source, target), Task(source, target, in_folder))
    # A rerun finds the last run's outputs among its inputs.
    targets = {_absolute(target) for source, target in tasks if target != source}

    def is_output(path: Path) -> bool:
        return not targets.isdisjoint((_absolute(path), _batch_target(_absolute(path))))

    kept = [
        task for task in tasks.values() if not (is_output(task.source) and stored_fingerprint(task.source))
    ]
    return Plan(kept, tuple(path for path in others if not is_output(path)), folder)


def _input_finder(sources: Sequence[Path]) -> Callable[[Path], bool]:
    """Tells whether a target, or an item of it, is one of these files under any name."""
    identities = set(map(_identity, sources)) - {None}
    batches = {os.path.realpath(_batch_target(source)) for source in sources if _ITEM.fullmatch(source.stem)}
    return lambda target: (
        _identity(target) in identities or bool(batches and os.path.realpath(target) in batches)
    )


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _batch_target(path: Path) -> Path:
    """The reverse of `item_target`."""
    return path.with_name(item[1] + path.suffix) if (item := _ITEM.fullmatch(path.stem)) else path


def item_target(target: Path, index: int, count: int) -> Path:
    """The output for one item of a batch."""
    return target if count == 1 else target.with_name(f"{target.stem}.{index}{target.suffix}")


def refuse_collisions(tasks: Sequence[Task], count_items: Callable[[Path], int]) -> None:
    """Refuses outputs that would replace their own input, or each other."""
    owners: dict[Path, Task] = {}
    for task in (task for task in tasks if PIPE not in (task.source, task.target)):
        if task.target_is_input and _identity(task.source) == _identity(task.target):
            if count_items(task.source):  # an unreadable input has no output, and its own error says more
                raise VocoderError(f"{task.target}: this output is also an input. Choose another with -o.")
        elif (owner := owners.setdefault(_absolute(task.target), task)) is not task:
            _collide(owner, task)
    # Only a batch's header says how many outputs it has, so it is read only where a name could clash.
    for target, task in owners.items():
        item, batch = _ITEM.fullmatch(target.stem), owners.get(_batch_target(target))
        if item and batch and count_items(batch.source) > max(1, int(item[2])):
            _collide(batch, task)


def _collide(first: Task, second: Task) -> NoReturn:
    raise VocoderError(
        f"{first.source} and {second.source} would both be written to {second.target}. "
        "Rename one, or run them separately with different outputs."
    )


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
