"""A kernel for each kind of layer. They take any shape, so a new model or length compiles nothing."""

from vocoder.executors.cpu.kernels.functions import activation_at, apply, snake
from vocoder.executors.cpu.kernels.language import (
    if_less,
    kernel,
    load,
    number_at,
    square_root,
    store,
    total,
    vector,
)
from vocoder.executors.cpu.kernels.product import multiply
from vocoder.executors.cpu.records import EDGES, LINE, OPERATORS, Call, Layer
from vocoder.executors.cpu.target import LANES

ZERO, REFLECT = EDGES.index("zero"), EDGES.index("reflect")
ADD, SUB, MUL, DIV = map(OPERATORS.index, ("add", "sub", "mul", "div"))


@kernel
def gather(layer: Layer, call: Call, step: int, steps: int, spare: int) -> int:
    """Copies the activated rows that these steps read, then `spare` rows of zeros, into the scratch.

    Returns where they end.
    """
    pitch, last, to = layer.x_pitch, call.x_rows - 1, call.scratch
    row = step - layer.left
    stop = row + steps + (layer.taps - 1) * layer.dilation
    while row < stop + spare:
        inside = 0 <= row <= last
        count = min(stop, last + 1) - row if inside and row < stop else 1
        if row >= stop or (not inside and layer.edge == ZERO):
            for column in range(0, pitch, LANES):
                store(to + column, 0.0)
        else:
            source = last - abs(last - abs(row)) if layer.edge == REFLECT else row
            apply(
                to,
                pitch,
                call.x + min(max(source, 0), last) * pitch,
                pitch,
                0,
                0,
                count,
                pitch,
                layer.before,
                0,
            )
        row += count
        to += count * pitch
    return to


@kernel
def emit(
    layer: Layer, call: Call, sums: int, sums_pitch: int, count: int, row: int, stride: int, channel: int,
    width: int,
) -> None:  # fmt: skip
    """Turns rows of sums into every `stride`th output row from `row` on, as far as the call wants them."""
    first = max((call.first - row + stride - 1) // stride, 0)
    stop = min((call.stop - row + stride - 1) // stride, count)
    row += first * stride
    residual = call.y + row * layer.y_pitch + channel if call.y else 0
    apply(
        call.out + row * layer.pitch + channel, stride * layer.pitch, sums + first * sums_pitch, sums_pitch,
        residual, stride * layer.y_pitch, stop - first, width, layer.after, channel,
    )  # fmt: skip


@kernel
def convolve(layer: Layer, call: Call) -> None:
    """A block of steps at a time, in tiles of `hop` steps.

    A dilated convolution is a plain one on `dilation` interleaved clips, which a tile takes side by side.
    """
    x, pitch, depth, taps = call.scratch, layer.x_pitch, layer.x_channels, layer.taps
    hop, planes, dilation, up = layer.hop, layer.planes, layer.dilation, layer.up
    size, tile, wide = hop + taps - 1, hop * dilation if hop > 1 else 1, dilation * pitch
    step, stop = (call.first + layer.trim) // up, (call.stop - 1 + layer.trim) // up + 1
    while step < stop:
        steps = min(stop - step, layer.block)
        tiles, row = (steps + tile - 1) // tile, step * up - layer.trim
        evaluated = gather(layer, call, step, steps, tiles * tile - steps)
        step += steps
        # An extra line between planes keeps them from competing for the same cache sets.
        rows = tiles * dilation
        x_plane, y_plane = rows * pitch + LINE, rows * layer.panel + LINE
        mixed = evaluated + planes * x_plane
        sums = mixed + planes * y_plane
        if hop > 1 and not planes:  # so few channels that a vector holds the sums of a whole tile
            for clip in range(dilation):
                start = x + clip * pitch
                multiply(
                    sums, LANES, start, hop * wide, layer.weights, LANES, tiles, LANES, depth, size, wide
                )
                emit(layer, call, sums, LANES // hop, tiles * hop, row + clip, dilation, 0, LANES)
            continue

        for t in range(tiles if planes else 0):
            to, start = evaluated + t * wide, x + t * hop * wide
            multiply(to, x_plane, layer.to_planes, size, start, wide, planes, wide, size, 1, 0)
        column = call.first_column
        while column < call.stop_column:
            width = min(call.stop_column - column, layer.panel)
            w, span = layer.weights + column * depth * (planes if planes else taps), dilation * width
            if planes:
                for p in range(planes):
                    to, start = mixed + p * y_plane, evaluated + p * x_plane
                    multiply(to, width, start, pitch, w + p * depth * width, width, rows, width, depth, 1, 0)
                for t in range(tiles):
                    to, start = sums + t * hop * span, mixed + t * span
                    multiply(to, span, layer.from_planes, planes, start, y_plane, hop, span, planes, 1, 0)
            else:
                multiply(sums, width, x, pitch, w, width, steps, width, depth, taps, wide)
            # An upsampler's columns are its phases, side by side.
            first, end = column, column + width
            while column < end:
                phase = column // layer.pitch
                channel = column - phase * layer.pitch
                count = min(end - column, layer.pitch - channel)
                emit(layer, call, sums + column - first, width, steps, row + phase, up, channel, count)
                column += count


@kernel
def normalise(layer: Layer, row: int, variant: int) -> None:
    pitch, share = layer.pitch, 1 / layer.x_channels
    sums, squares = vector(0.0), vector(0.0)
    for column in range(0, pitch, LANES):
        sums = sums + if_less(0.0, load(layer.mask + column), load(row + column), 0.0)
    mean = total(sums) * (share * layer.centred)
    for column in range(0, pitch, LANES):
        centred = if_less(0.0, load(layer.mask + column), load(row + column) - mean, 0.0)
        squares = squares + centred * centred
    scale = 1.0 / square_root(total(squares) * share + number_at(layer.scalar))
    gain, bias = layer.gains + variant * pitch, layer.biases + variant * pitch
    for column in range(0, pitch, LANES):
        store(row + column, (load(row + column) - mean) * scale * load(gain + column) + load(bias + column))


@kernel
def depthwise(layer: Layer, call: Call) -> None:
    """A filter for each channel, and then a layer norm if the layer has gains."""
    pitch, first, taps, weights = layer.pitch, call.first, layer.taps, layer.weights
    tap_pitch = layer.dilation * pitch
    while first < call.stop:
        rows, out = min(call.stop - first, layer.block), call.out + first * pitch
        gather(layer, call, first, rows, 0)
        for row in range(rows):
            for column in range(0, pitch, LANES):
                x, value = call.scratch + row * pitch + column, vector(0.0)
                for tap in range(taps):
                    value = value + load(x + tap * tap_pitch) * load(weights + tap * pitch + column)
                store(out + row * pitch + column, value)
        apply(out, pitch, out, pitch, 0, 0, rows, pitch, layer.after, 0)
        for row in range(rows if layer.gains else 0):
            choice = int(number_at(call.y + (first + row) * layer.y_pitch)) if call.y else 0
            normalise(layer, out + row * pitch, min(max(choice, 0), layer.variants - 1))
        first += rows


@kernel
def alias_free_snake(layer: Layer, call: Call) -> None:
    """Upsamples, activates and downsamples in one pass. The doubled signal never leaves the registers.

    Step m makes the doubled samples 2m - 5 and 2m - 4, which output rows m - 5 to m all take a share of.
    """
    pitch, first, own, last = layer.pitch, call.first, activation_at(layer.after, 0), call.x_rows + 2
    f = layer.weights
    f0, f1, f2, f3 = load(f), load(f + LANES), load(f + 2 * LANES), load(f + 3 * LANES)
    f4, f5, f6, f7 = load(f + 4 * LANES), load(f + 5 * LANES), load(f + 6 * LANES), load(f + 7 * LANES)
    f8, f9, f10, f11 = load(f + 8 * LANES), load(f + 9 * LANES), load(f + 10 * LANES), load(f + 11 * LANES)
    while first < call.stop:
        rows = min(call.stop - first, layer.block)
        gather(layer, call, first, rows, 0)
        for column in range(0, pitch, LANES):
            alpha, gain, out = load(own.alpha + column), load(own.gain + column), call.out + column
            x = call.scratch + column - first * pitch
            s0 = s1 = s2 = s3 = s4 = vector(0.0)
            for m in range(first, first + rows + 5):
                at = x + min(max(m, 2), last) * pitch
                x0, x1, x2 = load(at), load(at + pitch), load(at + 2 * pitch)
                x3, x4, x5 = load(at + 3 * pitch), load(at + 4 * pitch), load(at + 5 * pitch)
                a = snake(2.0 * (x0 * f10 + x1 * f8 + x2 * f6 + x3 * f4 + x4 * f2 + x5 * f0), alpha, gain)
                b = snake(2.0 * (x0 * f11 + x1 * f9 + x2 * f7 + x3 * f5 + x4 * f3 + x5 * f1), alpha, gain)
                if m <= 2:  # outside the clip, the doubled signal repeats its edges
                    a = b
                elif m >= last:
                    b = a
                if m >= first + 5:
                    store(out + (m - 5) * pitch, s4 + a * f10 + b * f11)
                s4, s3, s2 = s3 + a * f8 + b * f9, s2 + a * f6 + b * f7, s1 + a * f4 + b * f5
                s1, s0 = s0 + a * f2 + b * f3, a * f0 + b * f1
        first += rows


@kernel
def activate(layer: Layer, call: Call) -> None:
    """With a second input, each row first gets that one's scale and shift."""
    pitch, rows = layer.pitch, call.stop - call.first
    x, out = call.x + call.first * pitch, call.out + call.first * pitch
    if call.y:
        for row in range(rows):
            for column in range(0, pitch, LANES):
                at = row * pitch + column
                store(out + at, load(x + at) * load(call.y + column) + load(call.y + pitch + column))
        x = out
    apply(out, pitch, x, pitch, 0, 0, rows, pitch, layer.after, 0)


@kernel
def moments(layer: Layer, call: Call) -> None:
    """A frame has `block` rows. Distances from its first one keep their digits under a large mean."""
    pitch, rate = layer.pitch, layer.block
    for frame in range((call.first + 1) >> 1, (call.stop + 1) >> 1):
        x, out, rows = call.x + frame * rate * pitch, call.out + 2 * frame * pitch, call.x_rows - frame * rate
        rows = rows if rows < 2 * rate else rate
        for column in range(0, pitch, LANES):
            pivot, sums, squares = load(x + column), vector(0.0), vector(0.0)
            for row in range(rows):
                distance = load(x + row * pitch + column) - pivot
                sums, squares = sums + distance, squares + distance * distance
            store(out + column, pivot + sums / rows)
            store(out + pitch + column, squares - sums * sums / rows)


@kernel
def arithmetic(layer: Layer, call: Call) -> None:
    """(x operator y + z) * scalar. An operand with one channel serves them all."""
    pitch, operator, scale = layer.pitch, layer.operator, vector(number_at(layer.scalar))
    for row in range(call.first, call.stop):
        x, y = call.x + row * layer.x_pitch, call.y + row * layer.y_pitch
        for column in range(0, pitch, LANES):
            a = vector(number_at(x)) if layer.x_channels == 1 else load(x + column)
            b = vector(number_at(y)) if layer.y_channels == 1 else load(y + column)
            if operator == ADD:
                value = a + b + load(call.z + row * pitch + column) if call.z else a + b
            elif operator == SUB:
                value = a - b
            elif operator == MUL:
                value = a * b
            elif operator == DIV:
                value = a / b
            else:  # a minimum that passes on a NaN from either side
                value = if_less(a, b, a, if_less(b, a, b, 0.5 * a + 0.5 * b))
            store(call.out + row * pitch + column, value * scale)
