"""Groups pieces into chunks, each one submission to the GPU."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from vocoder.executors.vulkan.kernels.attention import padded_keys
from vocoder.executors.vulkan.kernels.kernel import MAX_PIECES
from vocoder.graph.context import Context, Piece


class Shape(NamedTuple):
    """Upper bounds on a chunk, rounded so that many chunks share one command buffer."""

    frames: int  # in any piece
    wanted: int  # output frames of any piece
    pieces: int
    part: int = 0  # if set, convolutions run this many frames at a time, to test a short clip's shaders
    streamed: bool = False  # its pieces have states, and `frames` counts only their new ones

    @classmethod
    def of(cls, chunk: Sequence[Piece], context: Context) -> "Shape":
        frames = wanted = 0
        for piece in chunk:
            frames, wanted = max(frames, piece.frames), max(wanted, len(context.wanted_frames(piece)))
        return cls(round_up(frames + context.overhang), round_up(wanted), round_up(len(chunk)))


def round_up(count: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on."""
    step = 1 << max(0, count.bit_length() - 2)
    return -(-count // step) * step


def round_down(count: int) -> int:
    """To a number that `round_up` gives."""
    step = 1 << max(0, count.bit_length() - 2)
    return count // step * step


def room(frames: int, longest: int, context: Context) -> int:
    """Frames of a chunk's capacity that a piece takes. Attention pads every clip to the longest."""
    if context.divisible:
        return frames + context.overhang
    return padded_keys(round_up(longest + context.overhang))


def fill_chunks(pieces: Sequence[Piece], context: Context, capacity: int) -> Iterator[list[Piece]]:
    """Longest first, since every piece of a chunk gets the grid of the longest one."""
    first, *others = sorted(pieces, key=attrgetter("frames"), reverse=True)
    chunk, used = [first], room(first.frames, first.frames, context)
    for piece in others:
        if (
            used + room(piece.frames, chunk[0].frames, context) > capacity
            or len(chunk) == MAX_PIECES
            or 4 * (piece.frames + context.overhang) < chunk[0].frames
        ):
            yield chunk
            chunk, used = [], 0
        chunk.append(piece)
        used += room(piece.frames, chunk[0].frames, context)
    yield chunk
