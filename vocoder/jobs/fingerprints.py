"""Tells a finished output from a stale or foreign file."""

import os
from collections.abc import Callable
from pathlib import Path

import xxhash

from vocoder.errors import VocoderError
from vocoder.jobs.naming import PIPE


def fingerprint(*parts: object) -> str:
    """Stands for everything that an output depends on. Parts must have the same repr on every machine."""
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


def is_done(target: Path, wanted: str, stored: Callable[[Path], str | None], overwrite: bool) -> bool:
    """Whether `target` already is this output. Refuses any other file that is in the way."""
    if overwrite or target == PIPE or not os.path.lexists(target):
        return False
    found = stored(target) if target.is_file() else None
    if found == wanted:
        return True
    origin = ", made from another input, model or options" if found else ""
    raise VocoderError(
        f"{target}: this file exists{origin}. Pass --overwrite to replace it, or choose another output."
    )
