"""Attention over a whole clip, on the convolution and softmax kernels.

Keys and values are packed as the weights of two one-tap convolutions. Then one block of queries after another
goes through the first, the softmax and the second, so that memory is linear in the clip's length.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from vocoder.executors.vulkan.capabilities import Capabilities, Matrices
from vocoder.executors.vulkan.kernels.conv import conv, stored_order
from vocoder.executors.vulkan.kernels.kernel import (
    F32,
    THREADS,
    ArenaWeights,
    Dispatch,
    Kernel,
    Launch,
    Pass,
    Routine,
    Site,
    Target,
    Tensor,
    Whole,
    ceil_div,
    spread,
    vec8s,
)
from vocoder.executors.vulkan.kernels.reductions import softmax
from vocoder.graph.node import Node
from vocoder.graph.ops import (
    MASKED,
    Attention,
    Conv,
    Op,
    Rotary,
    Scores,
    SlidingAttention,
    Softmax,
    WeightedSum,
)

KEY_UNIT = 64  # keys are padded to a multiple of this, and so of any fragment's sides
# A block has enough queries to keep the cores busy, and few enough for a dispatch to end soon.
QUERIES_PER_CORE, MIN_QUERIES, MAX_QUERIES = 16, 256, 2048
# Softmax outputs are stored times this, or those of a long clip would be too small for fp16. 1 still fits.
SHARE_GAIN = 1 << 15
ANY_WIDTH = 1 << 20  # a softmax shader for rows this long also takes every shorter one
SLIDING_QUERIES = 4  # in a workgroup, as in sliding_attention.comp


def block_queries(device: Capabilities) -> int:
    """The queries that are scored at once. Clips can share a chunk only if each is one block."""
    return max(MIN_QUERIES, min(QUERIES_PER_CORE * device.cores // MIN_QUERIES * MIN_QUERIES, MAX_QUERIES))


def padded_keys(frames: int) -> int:
    return ceil_div(frames, KEY_UNIT) * KEY_UNIT


def attention(node: Node, op: Attention, target: Target) -> Routine:
    q, k, v = node.inputs
    block, gain = block_queries(target.capabilities), 1 if target.half_sums else SHARE_GAIN
    pack_k = _Packing(k, q, target, rows_are_columns=True)
    pack_v = _Packing(v, v, target, rows_are_columns=False)
    score_bytes, share_bytes = 4, 4 if target.storage(v) == F32 else 2

    @cache
    def kernels(most: int) -> tuple[Kernel, Kernel, Kernel]:
        """For up to `most` keys, a power of two. Their number is an argument, so few shaders serve all."""
        scores, shares = replace(q, channels=most, fp32=True), replace(v, channels=most)
        widest = replace(scores, channels=ANY_WIDTH)
        along_rows = Softmax(log=False)
        share = softmax(widest.apply(along_rows).stored(fp32=v.fp32), along_rows, target)
        score = _product(q, scores, 1 / op.scale, target)
        add_up = _product(shares, node, gain, target)
        return score, share.specialised(Y_GAIN=gain), add_up

    def passes(site: Site) -> list[Pass]:
        keys = min(padded_keys(site.frames), site.capacity)
        most = 1 << (padded_keys(site.frames) - 1).bit_length()
        score, share, add_up = kernels(most)
        queries, out = site.tensor(q), site.tensor(node)
        flops = 2 * min(keys, block) * keys * site.pieces * node.channels

        # A tile may read past the last row of the shares, so they come first, with other scratch behind them.
        shares_at = site.scratch_at
        scores_at = shares_at + site.capacity * block * share_bytes // 16
        k_weights = ArenaWeights(scores_at + site.capacity * block * score_bytes // 16, pack_k.size(keys))
        v_at = k_weights.at + site.capacity // KEY_UNIT * pack_k.size(KEY_UNIT)
        v_weights = ArenaWeights(v_at, pack_v.size(keys))

        def step(kernel: Kernel, x: Tensor, y: Tensor, rows: range, weights: ArenaWeights | None) -> Dispatch:
            launch = kernel.launch(min(most, block), 1)
            return Dispatch(launch, x, y, kernel.arguments, flops if weights else 0, rows, weights)

        result = [[pack_k.dispatch(site, keys, k_weights), pack_v.dispatch(site, keys, v_weights)], []]
        for rows in (range(start, start + block) for start in range(0, keys, block)):
            # The addresses are shifted so that this block's first row lands at the start of the scratch.
            scores = Tensor(scores_at - rows.start * keys * score_bytes // 16, 1, node.extra, keys)
            shares = Tensor(shares_at - rows.start * keys * share_bytes // 16, 1, node.extra, keys)
            result[-1].append(step(score, queries, scores, rows, k_weights))  # overlaps the block before
            result.append([step(share, scores, shares, rows, None)])
            result.append([step(add_up, shares, out, rows, v_weights)])
        return result

    packed_bytes = 16 * ceil_div(pack_k.size(KEY_UNIT) + pack_v.size(KEY_UNIT), KEY_UNIT)
    order = target.fragment_order  # which pack_weights.comp reads as its weights
    places = None if order is None else lambda: stored_order(order).astype(np.float32)
    return Routine(passes, block * (score_bytes + share_bytes) + packed_bytes, places)


def _product(x: Node, y: Node, scale: float, target: Target) -> Kernel:
    """y = x . weights / scale, for weights that are in the arena."""
    op = Conv(np.broadcast_to(np.float32(0), (1, x.channels, y.channels)))
    return conv(replace(y, op=op, inputs=(x,)), op, target, scale)


@dataclass(frozen=True)
class _Packing:
    """`source` as the weights of a convolution whose input is stored as `operand` is."""

    source: Node
    operand: Node
    target: Target
    rows_are_columns: bool

    @property
    def _matrices(self) -> Matrices | None:
        return self.target.matrices_for(self.target.storage(self.operand))

    def size(self, keys: int) -> int:
        """For one piece, in 16-byte units."""
        fp32 = self.target.storage(self.operand) == F32
        return self._shape(keys)[1] // 4 + self._vec8s(keys) * (2 if fp32 else 1)

    def dispatch(self, site: Site, keys: int, to: ArenaWeights) -> Dispatch:
        x, matrices = site.tensor(self.source), self._matrices
        fragment = {"FRAGMENTS": True, "K": matrices.k, "N": matrices.n} if matrices else {}
        shader = self.target.shader(
            "pack_weights", replace(self.operand, op=Op(), inputs=(self.source,)), **fragment
        )
        arguments = (*self._shape(keys), to.stride, self.rows_are_columns, MASKED)
        return Dispatch(
            Launch(shader, ceil_div(self._vec8s(keys), THREADS)), x, x._replace(at=to.at), arguments
        )

    def _shape(self, keys: int) -> tuple[int, int]:
        """Inputs and columns."""
        channels = 8 * vec8s(self.source.channels)
        return (channels, keys) if self.rows_are_columns else (keys, channels)

    def _vec8s(self, keys: int) -> int:
        inputs, columns = self._shape(keys)
        k, n = (self._matrices.k, self._matrices.n) if self._matrices else (8, 8)
        assert KEY_UNIT % k == KEY_UNIT % n == 0
        return ceil_div(inputs, k) * ceil_div(columns, n) * k * n // 8


def rotary(node: Node, op: Rotary, target: Target) -> Kernel:
    period, half = op.cos.shape
    return Kernel(
        spread(target.shader("rotary", node), vec8s(node.channels)),
        (period, half // 8),
        lambda: np.stack([op.cos, op.sin], axis=1, dtype=np.float32),
    )


def scores(node: Node, op: Scores, target: Target) -> Kernel:
    queries = node.inputs[1]
    shader = target.shader("scores", node, QUERY_TYPE=target.storage(queries))
    return Kernel(spread(shader, vec8s(node.channels)), (op.heads, float(op.scale), MASKED, queries))


def weighted_sum(node: Node, op: WeightedSum, target: Target) -> Kernel:
    shares = node.inputs[1]
    assert shares.fp32
    shader = target.shader("weighted_sum", node)
    return Kernel(spread(shader, vec8s(node.channels)), (op.heads, Whole(shares)))


def sliding_attention(node: Node, op: SlidingAttention, target: Target) -> Kernel:
    constants = {"LANES": THREADS // SLIDING_QUERIES, "KEYS": op.stencil.taps, "HEAD": vec8s(op.head_size)}
    shader, heads = target.row_shader("sliding_attention", node, **constants), node.channels // op.head_size
    return Kernel(
        lambda rows, pieces: Launch(shader, ceil_div(rows, SLIDING_QUERIES) * heads),
        node.inputs[1:],
        lambda: op.turns(SLIDING_QUERIES),
    )
