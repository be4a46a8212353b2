"""From a command's inputs and `-o` to its tasks, with the mistakes that need no model refused first."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from vocoder.commands.console import UsageError
from vocoder.jobs.naming import PIPE, Naming, Task

AUDIO_OUTPUTS = (".wav", ".flac")


def plan(
    inputs: Sequence[Path],
    output: str | None,
    naming: Naming,
    writes: tuple[str, ...],
    *,
    raw: bool = False,
    scheduler: str | None = None,
) -> list[Task]:
    """`writes` holds the suffixes that make `-o` a file."""
    single = len(inputs) == 1 and not inputs[0].is_dir()
    target = Path(output) if output else PIPE if PIPE in inputs else None
    piped = PIPE in (*inputs, target)
    if piped and not single:
        raise UsageError("With `-` for stdin or stdout, give one input and no folder.")
    if piped and scheduler:
        raise UsageError("A cluster's workers cannot reach stdin or stdout. Drop --scheduler, or use files.")
    if raw and target != PIPE:
        raise UsageError("--raw applies to stdout. Add `-o -`.")
    if target == PIPE:
        if sys.stdout.isatty():
            raise UsageError("stdout is a terminal. Pipe it into a program, or name a file with -o.")
        return [Task(inputs[0], PIPE)]
    if target is None or target.is_dir() or str(output).endswith(("/", os.sep)):
        if piped:
            raise UsageError(f"{output}: stdin has no name to give its output. Name a file with -o.")
        return naming.into_folder(inputs, target)
    is_file = target.suffix.lower() in writes
    if single and not is_file:
        raise UsageError(
            f"{output}: the suffix picks the format. End the name with {' or '.join(writes)}, "
            "or with / for a folder."
        )
    if single:
        return [Task(inputs[0], target)]
    if is_file or target.exists():
        raise UsageError(f"{output}: several inputs need a folder, not a file. Name one with -o.")
    return naming.into_folder(inputs, target)
