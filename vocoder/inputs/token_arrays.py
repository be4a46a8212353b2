"""Finds a codec's tokens among named arrays: a file's, or those of a mapping that a caller passed."""

import math
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vocoder.common.arrays import Array, as_array, is_float
from vocoder.errors import VocoderError
from vocoder.formats.reading import BadFile, StoredTensor
from vocoder.formats.tensor_file import (
    PICKLED,
    PICKLED_ADVICE,
    Leaf,
    Stored,
    could_be_tokens,
    flatten,
    listed,
    lists_numbers,
    open_arrays,
    tensor_or_pickled,
)
from vocoder.inputs.kind import refuse_checkpoint, stored_lengths

_TOKEN_NAME = re.compile(r"((audio|acoustic|codec|discrete)_)?(code|token)s?([._]?\d+)?", re.IGNORECASE)


class Found(NamedTuple):
    arrays: list[Array]  # in the order of their names. Their type is yet to be checked
    lengths: Array | None


def read_tokens(path: Path, key: str | None, count: int) -> Found:
    """`key` is the name of the one array, or how the names of `count` arrays begin."""
    with open_arrays(path, "tokens", partial(_as_tensor, tensor_or_pickled, key, count)) as arrays:
        if key is None:
            refuse_checkpoint(arrays, path)
        return _pick(arrays, key, count)


def pick_tokens(mapping: Mapping[Any, object], count: int, name: str) -> Found:
    """As `read_tokens`, from a dict or an open .npz."""
    entries = {}
    for key in mapping:
        try:
            entries[key] = mapping[key]
        except ValueError:  # NumPy does not unpickle
            entries[key] = PICKLED
    try:
        return _pick(flatten(entries, partial(_as_tensor, _passed, None, count)), None, count)
    except BadFile as error:
        raise VocoderError(f"{name}: {error.args[0]}") from None


def _pick(arrays: Mapping[str, Stored], key: str | None, count: int) -> Found:
    others = {name: stored for name, stored in arrays.items() if not name.endswith(("lengths", "lens"))}
    found = arrays if "" in arrays else _candidates(others, key, count)
    for name, stored in found.items():
        if stored.dtype.hasobject:
            raise BadFile(f"{repr(name) if name else 'it'} {PICKLED_ADVICE}")
    if len(found) == count or "" in found:
        names = sorted(found, key=_name_order)
        return Found(
            [found[name].read() for name in names], stored_lengths(arrays, names[0] if count == 1 else "")
        )
    if not any(map(could_be_tokens, arrays.values())):
        raise BadFile(
            f"this model is a codec's decoder and takes integer tokens, but no array in it holds any: "
            f"{listed(arrays)}. Save tokens as integer arrays or tensors; for a mel, pick a mel model."
        )
    wanted = "one array of tokens" if count == 1 else f"{count} levels of tokens"
    choice = "its name" if count == 1 else "the start of their names"
    unmatched = "" if key is None else f"--key {key} matches {len(found)}, but "
    raise BadFile(
        f"{unmatched}the model takes {wanted}, and its arrays are {listed(arrays)}. Use the codec that made "
        f"them, or say which: --key takes {choice}, and in Python pass the tokens alone."
    )


def _candidates(arrays: Mapping[str, Stored], key: str | None, count: int) -> Mapping[str, Stored]:
    """The arrays that are the tokens beyond doubt, if there are `count` of them."""
    if key is not None:
        named = {n: s for n, s in arrays.items() if n == key or (count > 1 and n.startswith(key))}
    else:
        named = {n: s for n, s in arrays.items() if _TOKEN_NAME.fullmatch(n)}
    if len(named) == count or (named and count == 1):
        return named
    pool = named if named or key is not None else arrays
    found = {name: stored for name, stored in pool.items() if could_be_tokens(stored)}
    if len(found) > count or (count == 1 and len(arrays) > 1):
        # A lone number among other arrays is a length or a sample rate.
        found = {name: stored for name, stored in found.items() if math.prod(stored.shape) > 1}
    if not found:
        return {name: stored for name, stored in pool.items() if stored.dtype.hasobject}
    # The lengths of several levels vouch for them. One array has only its lack of rivals.
    return {} if count == 1 and any(map(_is_rival, pool.values())) else found


def _is_rival(stored: Stored) -> bool:
    return stored.dtype.hasobject or (is_float(stored.dtype) and math.prod(stored.shape) > 1)


def _as_tensor(convert: Leaf, key: str | None, count: int, name: str, value: object) -> StoredTensor | None:
    """A list of equal rows, one for each codebook, is one array, unless `key` may name one of them."""
    if count == 1 and key in (None, name) and isinstance(value, list | tuple):
        rows = [row for item in value if (row := convert(name, item))]
        forms = {(row.shape, row.dtype) for row in rows}
        if len(rows) == len(value) and len(forms) == 1 and len(rows[0].shape) == 1:
            shape = (len(rows), *rows[0].shape)
            return StoredTensor(shape, rows[0].dtype, lambda: np.stack([row.read() for row in rows]))
    return convert(name, value)


def _passed(name: str, value: object) -> StoredTensor | None:
    """Of a value in a caller's mapping."""
    if isinstance(value, StoredTensor):
        return value
    if lists_numbers(value, least=1):
        try:
            value = np.array(value)
        except ValueError:  # ragged, as levels are
            return None
    if not (hasattr(value, "__array__") or hasattr(value, "__dlpack__")):
        return None
    array = as_array(value, name)
    return StoredTensor(array.shape, array.dtype, lambda: array)


def _name_order(name: str) -> str:
    """Numbers count by their value, so that `arr_10` follows `arr_9`."""
    return re.sub(r"\d+", lambda number: number[0].zfill(9), name)
