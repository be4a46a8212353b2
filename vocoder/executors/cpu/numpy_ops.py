"""The ops that have no kernel, because they take little of any model's time. NumPy computes them."""

from dataclasses import dataclass, replace
from functools import singledispatch

import numpy as np

from vocoder.common.arrays import Floats
from vocoder.executors.cpu.lowering import packed
from vocoder.executors.cpu.machine_code import machine_code
from vocoder.executors.cpu.records import LOWEST_SCORE, address, aligned
from vocoder.executors.cpu.target import PANEL, pitch_of
from vocoder.executors.reference import kernels as reference
from vocoder.executors.reference.kernels import Clips
from vocoder.graph import ops
from vocoder.graph.dft import dft_window, inverse_rfft
from vocoder.graph.node import Node
from vocoder.graph.patterns import Rule, tensor

KEYS = 1024  # in one product, whose weights then stay in the cache


@dataclass(frozen=True, eq=False)
class InverseDft(ops.Op):
    """From the real and the imaginary parts of [frames, bins] spectra to windowed frames."""

    window: Floats


def _recognise(root: Node, real: Node, imaginary: Node, sines: Node) -> Node | None:
    window = dft_window(root, sines)
    return None if window is None else replace(root, op=InverseDft(window), inputs=(real, imaginary))


_SINES = tensor("imaginary").into(ops.Conv, "sines")
INVERSE_DFT = Rule("inverse DFT", tensor("real").into(ops.Conv, None, _SINES), _recognise)


def needs_all_rows(op: ops.Op) -> bool:
    """Whether `compute` must be given the whole clip at once."""
    return op.stencil.whole_clip and not isinstance(op, ops.Attention)


@singledispatch
def compute(op: ops.Op, inputs: Clips, rows: range, out: Floats) -> None:
    """As the reference's, which serves the primitive ops."""
    reference.compute(op, inputs, rows, out)


@compute.register
def _inverse_dft(op: InverseDft, inputs: Clips, rows: range, out: Floats) -> None:
    real, imaginary = (x[rows.start : rows.stop] for x in inputs)
    np.multiply(inverse_rfft(real, imaginary, out.shape[1]), op.window, out=out)


@compute.register
def _noise(op: ops.Noise, inputs: Clips, rows: range, out: Floats) -> None:
    noise = np.empty((len(rows), 1), np.float32)
    reference.compute(op, inputs, rows, noise)
    a, b = [x[rows.start : rows.stop] for x in inputs[1:]] or (0, 1)
    np.multiply(b, noise, out=out)
    out += a


@compute.register
def _group_norm(op: ops.GroupNorm, inputs: Clips, rows: range, out: Floats) -> None:
    reference.compute(op, inputs, rows, out)
    if op.activation:
        reference.compute(op.activation, [out], rows, out)


@compute.register
def _scaling(op: ops.Scaling, inputs: Clips, rows: range, out: Floats) -> None:
    (means, squares), gain, shift = (inputs[0][0::2], inputs[0][1::2]), inputs[1][0], inputs[2][0]
    counts = np.full((len(means), 1), float(op.rate))
    counts[-1] += op.extra
    mean = (counts * means).sum(axis=0) / counts.sum()
    variance = (squares + counts * (means - mean) ** 2).sum(axis=0) / counts.sum()
    # An infinite variance would give a scale of 0, and so hide the overflow.
    scale = op.norm.gain / np.sqrt(variance + op.norm.epsilon) + 0 * variance
    out[:2] = scale * gain, (op.norm.bias - mean * scale) * gain + shift


@compute.register
def _softmax(op: ops.Softmax, inputs: Clips, rows: range, out: Floats) -> None:
    x, axis = inputs[0][rows.start : rows.stop], 0 if op.stencil.whole_clip else 1
    shifted = x - x.max(axis, keepdims=True)
    terms = np.exp(shifted)
    total = terms.sum(axis, np.float64, keepdims=True).astype(np.float32)  # fp32 would drift down a long clip
    out[:] = shifted - np.log(total) if op.log else terms / total


@compute.register
def _attention(op: ops.Attention, inputs: Clips, rows: range, out: Floats) -> None:
    q, k, v = inputs
    terms = _product(k, q[rows.start : rows.stop].T * op.scale)  # [keys, queries]
    terms -= terms.max(axis=0)
    np.exp(np.maximum(terms, LOWEST_SCORE, out=terms), out=terms)
    sums = sum(_product(terms[at : at + KEYS].T.copy(), v[at : at + KEYS]) for at in range(0, len(v), KEYS))
    out[:] = sums / terms.sum(axis=0, dtype=np.float64)[:, None]


def _product(x: Floats, w: Floats) -> Floats:
    """x @ w by our own kernel, since BLAS's threads belong to the host. Each row of x is contiguous."""
    (depth, channels), pitch = w.shape, pitch_of(w.shape[1])
    y, panels = aligned(len(x), pitch), packed(w[None], channels)
    for first in range(0, pitch, PANEL):
        width, panel = min(PANEL, pitch - first), address(panels) + first * depth
        machine_code().multiply(
            address(y) + first, pitch, address(x), x.strides[0] // 4, panel, width, len(x), width, depth, 1, 0
        )
    return y[:, :channels]
