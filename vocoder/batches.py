"""What batches of mels and of tokens have in common."""

import numpy as np

from vocoder.common.arrays import Array, as_array
from vocoder.errors import VocoderError

MAX_CLIPS = 100_000


def clip_name(name: str, index: int, count: int) -> str:
    """What messages call one item of a batch."""
    return name if count == 1 else f"{name}, item {index}"


def split_batch(batch: Array, lengths: object) -> list[Array]:
    """Views of the items of [..., channels, frames], each without its padding."""
    items = [batch] if batch.ndim == 2 else [batch[index] for index in np.ndindex(batch.shape[:-2])]
    if lengths is None:
        return items
    ends = _read_lengths(lengths, len(items), batch.shape[-1])
    return [item[:, :end] for item, end in zip(items, ends, strict=True)]


def _read_lengths(lengths: object, clips: int, frames: int) -> list[int]:
    array = as_array(lengths, "lengths")
    if array.dtype.kind not in "iu" or array.size != clips or array.min() < 1 or array.max() > frames:
        raise VocoderError(f"lengths must hold one integer from 1 to {frames} for each of the {clips} clips.")
    return list(map(int, array.flat))
