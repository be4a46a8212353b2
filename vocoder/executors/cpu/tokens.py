"""Kernels that read integers from a codec's input: its tokens, and the keys of its noise."""

from collections.abc import Sequence

import numpy as np

from vocoder.common.arrays import Array, Floats
from vocoder.executors.cpu.kernel import Kernel, cached_rows, read, wanted
from vocoder.graph.node import Node
from vocoder.graph.ops import Lookup, Noise


def lookup(node: Node, op: Lookup) -> Kernel:
    codebooks, size, _ = op.table.shape

    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        tokens = read(inputs[0], rows)
        present = (tokens >= 0) & (tokens < size)
        found = op.table[np.arange(codebooks), np.where(present, tokens, 0)]
        found[~present] = 0
        out[:] = found.sum(axis=1) if op.summed else found.reshape(out.shape)

    return Kernel(run, cached_rows(node.channels))


def noise(node: Node, op: Noise) -> Kernel:
    def run(inputs: Sequence[Floats], rows: range, out: Floats) -> None:
        values = _normal_values(op, inputs[0], rows)
        if len(inputs) == 1:
            out[:] = values
        else:
            np.multiply(read(inputs[2], rows), values, out=out)
            out += read(inputs[1], rows)

    return Kernel(run, 4 * cached_rows(node.channels))


def _normal_values(op: Noise, clip: Floats, rows: range) -> Floats:
    """[rows, 1], by the Box-Muller transform. The twin of shaders/noise.comp."""
    keys = read(clip, op.stencil.source(rows)).view(np.uint32)
    state = np.full(1, op.stream, np.uint32)
    for word in (np.uint32(0), keys[:, :1], keys[:, 1:], np.arange(op.stencil.up, dtype=np.uint32)):
        state = _hashed(state ^ word)
    uniform = ((state >> 9).astype(np.float32) + 0.5) * 2.0**-23
    angle = (_hashed(state) >> 8).astype(np.float32) * (np.pi * 2.0**-23)
    return wanted(np.sqrt(-2 * np.log(uniform)) * np.sin(angle), op.stencil, rows)


def _hashed(words: Array) -> Array:
    """MurmurHash3's finaliser, after an offset so that zero does not stay zero."""
    words = words + 0x9E3779B9
    words = (words ^ words >> 16) * 0x85EBCA6B
    words = (words ^ words >> 13) * 0xC2B2AE35
    return np.asarray(words ^ words >> 16)
