"""The order in which each convolution kernel wants its weights."""

import math

import numpy as np

from vocoder.common.arrays import Array, Floats, to_bfloat16
from vocoder.executors.vulkan.kernels.kernel import BF16, F32, Target, ceil_div, octets, padded

# Weights are scaled to about this size, so that in fp16 they neither overflow nor lose their low halves.
SCALED_EXPONENT = 13


def scale_for(weight: Floats) -> float:
    return 2.0 ** (SCALED_EXPONENT - math.frexp(max(weight.max(), -weight.min()))[1])


def in_rows(weight: Floats, up: int) -> Floats:
    """The layout that conv_plain.comp describes."""
    return _with_padding(weight, up, 8, 8).transpose(1, 0, 2)


def in_fragments(weight: Floats, up: int, scale: float, storage: int, target: Target) -> Array:
    """The layout that conv_matrix_product.glsl describes, made a column of fragments at a time."""
    matrices, order = target.matrices_for(storage), target.fragment_order
    assert matrices and order is not None
    k, n, halves = matrices.k, matrices.n, 2 if storage == F32 else 1
    weight = _with_padding(weight, up, k, n)
    taps, inputs, columns = weight.shape
    slots = stored_order(order)
    # Where each value lies in an [n, inputs, taps] slice, the checkpoint's own order.
    channel = np.arange(0, inputs, k)[:, None, None] + slots // n
    source = (slots % n * inputs + channel) * taps + np.arange(taps)[:, None]
    packed = np.empty((columns // n, inputs // k, taps, halves, len(slots)), np.float16)
    for index, fragments in enumerate(packed):
        values = weight.T[index * n : (index + 1) * n].reshape(-1).take(source) * np.float32(scale)
        fragments[:, :, 0] = to_bfloat16(values).view(np.float16) if storage == BF16 else values
        if halves == 2:
            fragments[:, :, 1] = values - fragments[:, :, 0]
    return packed


def stored_order(fragment_order: Array) -> Array:
    """The place k * N + n of each value of a stored fragment, which invocations read eight at a time."""
    return fragment_order.reshape(len(fragment_order), -1, 8).transpose(1, 0, 2).reshape(-1)


def _with_padding(weight: Floats, up: int, input_unit: int, column_unit: int) -> Floats:
    """[taps, inputs, columns], with each phase padded to whole octets and both axes to whole units."""
    taps, inputs, columns = weight.shape
    stored = 8 * octets(columns // up) * up
    shape = taps, ceil_div(inputs, input_unit) * input_unit, ceil_div(stored, column_unit) * column_unit
    if shape == weight.shape:
        return weight
    result = np.zeros(shape, np.float32)
    phases = padded(weight.reshape(taps, inputs, up, -1), columns // up)
    result[:, :inputs, :stored] = phases.reshape(taps, inputs, -1)
    return result
