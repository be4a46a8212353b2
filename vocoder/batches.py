"""What batches of mels and of tokens have in common."""

from vocoder.errors import VocoderError
from vocoder.foreign import as_array

MAX_CLIPS = 100_000


def clip_name(name: str, index: int, count: int) -> str:
    """What messages call one item of a batch."""
    return name if count == 1 else f"{name}, item {index}"


def read_lengths(lengths: object, clips: int, frames: int) -> list[int]:
    array = as_array(lengths, "lengths")
    if array.dtype.kind not in "iu" or array.size != clips or array.min() < 1 or array.max() > frames:
        raise VocoderError(f"lengths must hold one integer from 1 to {frames} for each of the {clips} clips.")
    return list(map(int, array.flat))
