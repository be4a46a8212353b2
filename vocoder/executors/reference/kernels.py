"""Each primitive op in NumPy."""

from collections.abc import Iterator, Sequence
from functools import singledispatch

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vocoder.common.arrays import Array, Floats
from vocoder.graph import ops
from vocoder.graph.stencil import Stencil

Clips = Sequence[Floats]

_PLAIN = {"sin": np.sin, "cos": np.cos, "sqr": np.square, "exp": np.exp, "log": np.log}
_BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "min": np.minimum}


@singledispatch
def compute(op: ops.Op, inputs: Clips, rows: range, out: Floats) -> None:
    """Fills `out` with these rows of the result, from the whole clip of each input."""
    raise TypeError(f"{type(op).__name__} is not a primitive op")


@compute.register
def _unary(op: ops.Unary, inputs: Clips, rows: range, out: Floats) -> None:
    x = inputs[0][rows.start : rows.stop]
    if op.kind == "leaky":
        (np.maximum if op.slope <= 1 else np.minimum)(x, x * op.slope, out=out)
    elif op.kind == "gelu":
        from scipy.special import ndtr

        np.multiply(x, ndtr(x), out=out)
    elif op.kind == "silu":
        np.divide(x, 1 + np.exp(-x), out=out)
    elif op.kind == "elu":
        np.add(np.maximum(x, 0), np.expm1(np.minimum(x, 0)), out=out)
    elif op.kind in ("tanh", "clamp"):
        out[:] = np.where(np.isinf(x), x, np.tanh(x) if op.kind == "tanh" else np.clip(x, -1, 1))
    else:
        _PLAIN[op.kind](x, out=out)


@compute.register
def _binary(op: ops.Binary, inputs: Clips, rows: range, out: Floats) -> None:
    """A constant or a per-clip vector has one row, which serves them all."""
    a, b = (x if len(x) == 1 else x[rows.start : rows.stop] for x in inputs)
    _BINARY[op.kind](a, b, out=out)


@compute.register
def _conv(op: ops.Conv, inputs: Clips, rows: range, out: Floats) -> None:
    taps = _taps(inputs[0], op.stencil, rows)
    phases = taps[:, 0] @ op.weight[0]
    for tap in range(1, len(op.weight)):
        phases += taps[:, tap] @ op.weight[tap]
    out[:] = _wanted(phases, op.stencil, rows)


@compute.register
def _filter(op: ops.Filter, inputs: Clips, rows: range, out: Floats) -> None:
    weight = np.ascontiguousarray(np.broadcast_to(op.weight, (*op.weight.shape[:2], out.shape[1])))
    out[:] = _wanted(np.einsum("stc,tpc->spc", _taps(inputs[0], op.stencil, rows), weight), op.stencil, rows)


@compute.register
def _unfold(op: ops.Unfold, inputs: Clips, rows: range, out: Floats) -> None:
    out[:] = _taps(inputs[0], op.stencil, rows).reshape(out.shape)


@compute.register
def _overlap_add(op: ops.OverlapAdd, inputs: Clips, rows: range, out: Floats) -> None:
    def summed(frames: Floats) -> Floats:
        taps, hop = _taps(frames, op.stencil, rows), op.stencil.up
        total = np.zeros((len(taps), hop), np.float32)
        for age in range(op.stencil.taps):
            part = taps[:, -1 - age, age * hop : (age + 1) * hop]
            total[:, : part.shape[1]] += part
        return _wanted(total, op.stencil, rows)

    np.divide(summed(inputs[0]), summed(np.broadcast_to(op.envelope, inputs[0].shape)), out=out)


@compute.register
def _reduce(op: ops.Reduce, inputs: Clips, rows: range, out: Floats) -> None:
    x, axis = (inputs[0], 0) if op.stencil.whole_clip else (inputs[0][rows.start : rows.stop], 1)
    out[:] = x.max(axis, keepdims=True) if op.kind == "max" else x.sum(axis, np.float64, keepdims=True)


@compute.register
def _layer_norm(op: ops.LayerNorm, inputs: Clips, rows: range, out: Floats) -> None:
    x, *choice = (clip[rows.start : rows.stop] for clip in inputs)
    gains, biases = np.atleast_2d(op.gain, op.bias)
    variant = choice[0][:, 0].astype(np.intp).clip(0, len(gains) - 1) if choice else 0
    x = x - x.mean(1, keepdims=True) if op.centred else x
    normal = x / np.sqrt(np.square(x).mean(1, keepdims=True) + op.epsilon)
    out[:] = normal * gains[variant] + biases[variant]


@compute.register
def _group_norm(op: ops.GroupNorm, inputs: Clips, rows: range, out: Floats) -> None:
    def group_means(sums: Array) -> Floats:
        by_group = sums.reshape(op.groups, -1).mean(axis=1) / len(out)
        return np.repeat(by_group, out.shape[1] // op.groups).astype(np.float32)

    # In fp32, sums down a long clip would drift.
    np.subtract(inputs[0], group_means(inputs[0].sum(axis=0, dtype=np.float64)), out=out)
    out *= op.gain / np.sqrt(group_means(np.einsum("tc,tc->c", out, out, dtype=np.float64)) + op.epsilon)
    out += op.bias


@compute.register
def _lookup(op: ops.Lookup, inputs: Clips, rows: range, out: Floats) -> None:
    tokens = inputs[0][rows.start : rows.stop, : len(op.table)]
    present = (tokens >= 0) & (tokens < op.table.shape[1])
    found = op.table[np.arange(len(op.table)), np.where(present, tokens, 0)]
    found[~present] = 0
    out[:] = found.sum(axis=1) if op.summed else found.reshape(out.shape)


@compute.register
def _noise(op: ops.Noise, inputs: Clips, rows: range, out: Floats) -> None:
    """By the Box-Muller transform. The twin of shaders/noise.comp."""
    keys = _taps(inputs[0].view(np.uint32), op.stencil, rows)[:, 0]
    state = np.full(1, op.stream, np.uint32)
    for word in (np.uint32(0), keys[:, :1], keys[:, 1:], np.arange(op.stencil.up, dtype=np.uint32)):
        state = _hashed(state ^ word)
    uniform = ((state >> 9).astype(np.float32) + 0.5) * 2.0**-23
    angle = (_hashed(state) >> 8).astype(np.float32) * (np.pi * 2.0**-23)
    out[:] = _wanted(np.sqrt(-2 * np.log(uniform)) * np.sin(angle), op.stencil, rows)


@compute.register
def _polar(op: ops.Polar, inputs: Clips, rows: range, out: Floats) -> None:
    real, imaginary = map(np.ascontiguousarray, np.hsplit(inputs[0][rows.start : rows.stop], 2))
    # Adding zero turns -0 into 0, which gives a negative real number the phase pi.
    out[:] = np.hstack([np.sqrt(real * real + imaginary * imaginary), np.arctan2(imaginary + 0, real)])


@compute.register
def _rotary(op: ops.Rotary, inputs: Clips, rows: range, out: Floats) -> None:
    period, half = op.cos.shape
    places = np.arange(rows.start, rows.stop)[:, None] % period
    cos, sin = op.cos[places], op.sin[places]
    x, y = (part.reshape(len(rows), -1, 2, half) for part in (inputs[0][rows.start : rows.stop], out))
    y[:, :, 0] = x[:, :, 0] * cos - x[:, :, 1] * sin
    y[:, :, 1] = x[:, :, 1] * cos + x[:, :, 0] * sin


@compute.register
def _scores(op: ops.Scores, inputs: Clips, rows: range, out: Floats) -> None:
    queries = op.stencil.steps(rows)
    k, q = (x.reshape(len(x), op.heads, -1) for x in (inputs[0], inputs[1][queries.start : queries.stop]))
    result = np.full((len(queries), op.heads, out.shape[1]), ops.MASKED, np.float32)
    for part, keys in _segments(op.stencil, queries, len(k)):
        result[part, :, : len(k[keys])] = _product("qhc,khc->qhk", q[part], k[keys], op) * op.scale
    out[:] = _wanted(result, op.stencil, rows)


@compute.register
def _weighted_sum(op: ops.WeightedSum, inputs: Clips, rows: range, out: Floats) -> None:
    v = inputs[0].reshape(len(inputs[0]), op.heads, -1)
    weights = _taps(inputs[1], op.reads(1), rows)
    for part, keys in _segments(op.stencil, rows, len(v)):
        sums = _product("qhk,khc->qhc", weights[part, :, : len(v[keys])], v[keys], op)
        out[part] = sums.reshape(len(sums), -1)


@compute.register
def _sliding_attention(op: ops.SlidingAttention, inputs: Clips, rows: range, out: Floats) -> None:
    """A head's halves are the parts of complex numbers, which a product turns."""

    def turned(x: Floats, places: range) -> Floats:
        real, imaginary = np.split(
            x[places.start : places.stop].reshape(len(places), -1, op.head_size), 2, axis=2
        )
        z = (real + 1j * imaginary) * np.exp(1j * np.outer(places, op.frequencies.astype(np.float64)))[
            :, None
        ]
        return np.concatenate([z.real, z.imag], axis=2, dtype=np.float32).reshape(len(places), -1)

    def by_head(x: Floats, own: range) -> Floats:
        """[queries, heads, keys, head size]"""
        return _taps(x, op.stencil, own).reshape(len(rows), op.stencil.taps, -1, op.head_size).swapaxes(1, 2)

    (k, v, q), first = inputs, max(rows.start - op.stencil.left, 0)
    keys = by_head(turned(k, range(first, rows.stop)), range(rows.start - first, rows.stop - first))
    scores = (keys @ turned(q, rows).reshape(len(rows), -1, op.head_size, 1)).swapaxes(2, 3) * op.scale
    absent = np.add.outer(rows, range(op.stencil.taps)) < op.stencil.left
    scores = np.where(absent[:, None, None], -np.inf, scores)
    terms = np.exp(scores - scores.max(axis=3, keepdims=True))
    out[:] = (terms / terms.sum(axis=3, keepdims=True) @ by_head(v, rows)).reshape(out.shape)


def _product(subscripts: str, a: Floats, b: Floats, op: ops.Op) -> Floats:
    """Segments are small, and do without BLAS. The fused path runs them too, and must stay clear of it."""
    return np.asarray(np.einsum(subscripts, a, b, optimize=op.stencil.whole_clip))


def _segments(stencil: Stencil, queries: range, length: int) -> Iterator[tuple[slice, slice]]:
    """For each segment that the queries touch: its part of them, and its rows of the clip."""
    size = length if stencil.whole_clip else stencil.period
    for start in range(queries.start // size * size, queries.stop, size):
        yield slice(max(start - queries.start, 0), start + size - queries.start), slice(start, start + size)


def _taps(clip: Array, stencil: Stencil, rows: range) -> Array:
    """[steps, taps, channels]: what each step that writes these rows reads."""
    source, last = stencil.source(rows), len(clip) - 1
    if source.start >= 0 and source.stop <= len(clip):
        x = clip[source.start : source.stop]
    else:
        places = np.arange(source.start, source.stop)
        x = clip[np.clip(last - abs(last - abs(places)) if stencil.edge == "reflect" else places, 0, last)]
        if stencil.edge == "zero":
            x[(places < 0) | (places > last)] = 0
    return sliding_window_view(x, stencil.span, axis=0)[:: stencil.down, :, :: stencil.dilation].swapaxes(
        1, 2
    )


def _wanted(phases: Floats, stencil: Stencil, rows: range) -> Floats:
    """The output rows among all that their steps wrote, which are [steps, up * channels]."""
    first = (rows.start + stencil.trim) % stencil.up
    return phases.reshape(len(phases) * stencil.up, -1)[first : first + len(rows)]


def _hashed(words: Array) -> Array:
    """MurmurHash3's finaliser, after an offset so that zero does not stay zero."""
    words = words + 0x9E3779B9
    words = (words ^ words >> 16) * 0x85EBCA6B
    words = (words ^ words >> 13) * 0xC2B2AE35
    return np.asarray(words ^ words >> 16)
