"""Finds a codec's tokens among a file's arrays."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from vocoder.arrays import Array
from vocoder.formats.array_file import could_be_tokens, listed, open_arrays
from vocoder.formats.reading import BadFile

Name = TypeVar("Name")


def read_tokens(path: Path, key: str | None, count: int) -> list[Array]:
    """The `count` arrays of tokens in the order of their names, or a bare array of any type.

    `key` is the name of the one array, or how the names of several begin.
    """
    with open_arrays(path, "tokens") as arrays:
        if "" in arrays:
            return [arrays[""].read()]
        found = integer = {name: stored for name, stored in arrays.items() if could_be_tokens(stored)}
        if not integer:
            raise BadFile(
                f"this model is a codec's decoder and takes integer tokens, but no array in it holds any: "
                f"{listed(arrays)}. Save tokens as integer arrays or tensors; for a mel, pick a mel model."
            )
        if key is not None:
            found = {n: s for n, s in integer.items() if n == key or (count > 1 and n.startswith(key))}
        elif len(found) > count or (count == 1 and len(arrays) > 1):
            # A lone number among other arrays is a length or a sample rate.
            found = {name: stored for name, stored in found.items() if math.prod(stored.shape) > 1}
        if len(found) != count:
            wanted = "one array of tokens" if count == 1 else f"{count} levels of tokens"
            choice = "its name" if count == 1 else "the start of their names"
            raise BadFile(
                f"the model takes {wanted}, and its integer arrays are {listed(integer)}. "
                f"Use the codec that made them, or pass --key with {choice}."
            )
        return [found[name].read() for name in in_name_order(found)]


def holds_tokens(path: Path) -> bool:
    with open_arrays(path, "a mel or tokens") as arrays:
        return any(map(could_be_tokens, arrays.values()))


def in_name_order(names: Iterable[Name]) -> list[Name]:
    """Numbers count by their value, so that `arr_10` follows `arr_9`."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(9), str(name)))
