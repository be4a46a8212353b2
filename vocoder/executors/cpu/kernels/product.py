"""The matrix product behind every convolution, with a block of sums held in registers."""

from itertools import product

from llvmlite import ir
from numba.core import cgutils

from vocoder.executors.cpu.kernels.language import (
    F32,
    FLOATS,
    I32,
    I64,
    INT,
    Builder,
    Value,
    instruction,
    intrinsic,
    kernel,
    pointer,
    spread,
)
from vocoder.executors.cpu.records import LINE
from vocoder.executors.cpu.target import LANES, PANEL, SUMS

MAX_ROWS = 8  # each takes an address register


def _emit_block(builder: Builder, rows: int, vectors: int, *arguments: Value) -> None:
    y, y_pitch, x, x_pitch, w, w_pitch, depth, taps, tap_pitch, ahead, stride = arguments

    def at(start: Value, index: Value, pitch: Value, offset: Value, kind: ir.Type = FLOATS) -> Value:
        floats = builder.gep(pointer(builder, start, F32), [builder.add(builder.mul(index, pitch), offset)])
        return builder.bitcast(floats, kind.as_pointer())

    cells = list(product(range(rows), range(vectors)))
    sums = {cell: cgutils.alloca_once_value(builder, FLOATS(None)) for cell in cells}
    with cgutils.for_range(builder, taps) as tap, cgutils.for_range(builder, depth) as channel:
        step = builder.add(builder.mul(tap.index, depth), channel.index)
        column = builder.add(builder.mul(tap.index, tap_pitch), channel.index)
        upcoming = at(ahead, step, stride, I64(0), ir.IntType(8))
        intrinsic(builder, "prefetch.p0", ir.VoidType(), upcoming, I32(0), I32(2), I32(1))  # data, into L2
        weights = [builder.load(at(w, step, w_pitch, I64(v * LANES)), align=4) for v in range(vectors)]
        for row in range(rows):
            value = spread(builder, builder.load(at(x, I64(row), x_pitch, column, F32)))
            for v, weight in enumerate(weights):
                terms = value, weight, builder.load(sums[row, v])
                builder.store(intrinsic(builder, f"fmuladd.v{LANES}f32", FLOATS, *terms), sums[row, v])
    for row, v in cells:
        builder.store(builder.load(sums[row, v]), at(y, I64(row), y_pitch, I64(v * LANES)), align=4)


@instruction(INT, *[INT] * 13)
def _largest_block(builder: Builder, rows: Value, width: Value, *arguments: Value) -> Value:
    """Computes as many of the rows as the registers hold, and returns how many."""
    builder.function.attributes.add("optsize")  # unrolling these loops would only slow the compiler
    done, end = cgutils.alloca_once(builder, I64), builder.append_basic_block()
    for vectors in range(1, PANEL // LANES + 1):
        with builder.if_then(builder.icmp_signed("==", width, I64(vectors * LANES))):
            for count in (min(SUMS // vectors, MAX_ROWS), 4, 1):
                with builder.if_then(builder.icmp_signed(">=", rows, I64(count))):
                    _emit_block(builder, count, vectors, *arguments)
                    builder.store(I64(count), done)
                    builder.branch(end)
    builder.unreachable()
    builder.position_at_end(end)
    return builder.load(done)


@kernel
def multiply(
    y: int, y_pitch: int, x: int, x_pitch: int, w: int, w_pitch: int, rows: int, width: int, depth: int,
    taps: int, tap_pitch: int,
) -> None:  # fmt: skip
    """y[row, column] = the sum of x[row, tap * tap_pitch + k] * w[tap * depth + k, column]

    Meanwhile it fetches as many values again from behind w, where a layer's next weights lie.
    """
    stride = min(w_pitch * 8 // rows + 1, LINE) if w_pitch <= PANEL else 0
    for column in range(0, width, PANEL):
        row, ahead = 0, w + taps * depth * w_pitch if stride else w
        while row < rows:
            row += _largest_block(
                rows - row, min(width - column, PANEL), y + row * y_pitch + column, y_pitch,
                x + row * x_pitch, x_pitch, w + column, w_pitch, depth, taps, tap_pitch, ahead, stride,
            )  # fmt: skip
            ahead += taps * depth * stride
