"""BigVGAN's anti-aliased snakebeta over fp16 [batch, time, channel] tensors, as two Triton kernels.

A thread holds RUN steps of one channel in registers, as a tuple, with five more on each side.
Lengths and channel counts must be multiples of 16. Triton cannot unpack tuples, hence the `+=`.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import FunctionCtx
from triton.language.extra import libdevice

HALF_FILTER = (0.00202897, 0.00938946, -0.02554346, -0.05765737, 0.12857261, 0.44320980)
FILTER = HALF_FILTER + HALF_FILTER[::-1]

TAPS = tl.constexpr(FILTER)
RUN = tl.constexpr(16)
RUNS = tl.constexpr(8)
CHANNELS = tl.constexpr(16)


@triton.jit
def locate(rows, length, channels):
    """For each thread: its channel, its first time step, that element's offset, and whether it exists."""
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    row = (tl.program_id(0) * RUNS + tl.arange(0, RUNS)[:, None]) * RUN
    return channel, row % length, row * channels + channel, row < rows


@triton.jit
def upsample(values):
    """Half of the upsampled signal: RUN + 10 values give 2 RUN + 10."""
    result = ()
    for i in tl.static_range(2 * RUN + 10):
        total = values[i // 2] * TAPS[i % 2 + 10]
        for tap in tl.static_range(1, 6):
            total += values[i // 2 + tap] * TAPS[i % 2 + 10 - 2 * tap]
        result += (total,)
    return result


@triton.jit
def store_downsampled(pointers, values, channels, valid):
    for i in tl.static_range(RUN):
        total = values[2 * i] * TAPS[0]
        for tap in tl.static_range(1, 12):
            total += values[2 * i + tap] * TAPS[tap]
        tl.store(pointers + i * channels, total, valid)


@triton.jit
def load_repeating_edges(pointers, time, length, channels, valid):
    values = ()
    for i in tl.static_range(-5, RUN + 5):
        step = tl.minimum(tl.maximum(time + i, 0), length - 1) - time
        values += (tl.load(pointers + step * channels, valid, 0).to(tl.float32),)
    return values


@triton.jit(do_not_specialize=["rows", "length", "channels"])
def forward_kernel(x, log_alpha, log_beta, y, rows, length, channels):
    channel, time, offsets, valid = locate(rows, length, channels)
    alpha = tl.exp(tl.load(log_alpha + channel))
    gain = tl.exp(-tl.load(log_beta + channel))
    halves = upsample(load_repeating_edges(x + offsets, time, length, channels, valid))
    snaked = ()
    for i in tl.static_range(2 * RUN + 10):
        half = halves[i]
        if i < 5:
            half = tl.where(time == 0, halves[5], half)
        if i > 2 * RUN + 4:
            half = tl.where(time + RUN == length, halves[2 * RUN + 4], half)
        sine = libdevice.fast_sinf(2 * alpha * half)
        snaked += (2 * half + gain * sine * sine,)
    store_downsampled(y + offsets, snaked, channels, valid)


@triton.jit(do_not_specialize=["rows", "length", "channels"])
def backward_kernel(x, log_alpha, log_beta, y_grad, x_grad, parameter_grads, rows, length, channels):
    """The two filters are each other's transposes. No gradient flows back through the repeated edges."""
    channel, time, offsets, valid = locate(rows, length, channels)
    alpha = tl.exp(tl.load(log_alpha + channel))
    gain = tl.exp(-tl.load(log_beta + channel))
    halves = upsample(load_repeating_edges(x + offsets, time, length, channels, valid))
    incoming = ()
    for i in tl.static_range(-5, RUN + 5):
        inside = valid & (time + i >= 0) & (time + i < length)
        incoming += (tl.load(y_grad + offsets + i * channels, inside, 0).to(tl.float32),)
    grads = upsample(incoming)
    alpha_sum = tl.zeros((RUNS, CHANNELS), tl.float32)
    beta_sum = tl.zeros((RUNS, CHANNELS), tl.float32)
    outgoing = ()
    for i in tl.static_range(2 * RUN + 10):
        # sin^2(a) = (1 - cos(2a)) / 2, and its derivative is sin(2a).
        angle = 4 * alpha * halves[i]
        slope = grads[i] * libdevice.fast_sinf(angle)
        outgoing += (2 * (grads[i] + gain * alpha * slope),)
        if i >= 5 and i < 2 * RUN + 5:
            alpha_sum += slope * angle
            beta_sum += grads[i] * (libdevice.fast_cosf(angle) - 1)
    store_downsampled(x_grad + offsets, outgoing, channels, valid)
    sums = parameter_grads + channel
    tl.atomic_add(sums, tl.sum(alpha_sum, 0, keep_dims=True) * gain / 2, sem="relaxed")
    tl.atomic_add(sums + channels, tl.sum(beta_sum, 0, keep_dims=True) * gain / 2, sem="relaxed")


def layout(x: Tensor) -> tuple[tuple[int, int], tuple[int, int, int]]:
    """The launch grid, and the rows, length and channels that the kernels take."""
    batch, length, channels = x.shape
    grid = triton.cdiv(batch * length, RUN.value * RUNS.value), channels // CHANNELS.value
    return grid, (batch * length, length, channels)


class AntiAliasedSnake(torch.autograd.Function):
    @staticmethod
    def forward(ctx: FunctionCtx, x: Tensor, log_alpha: Tensor, log_beta: Tensor) -> Tensor:
        ctx.save_for_backward(x, log_alpha, log_beta)
        grid, sizes = layout(x)
        y = torch.empty_like(x)
        forward_kernel[grid](x, log_alpha, log_beta, y, *sizes)
        return y

    @staticmethod
    def backward(ctx: FunctionCtx, y_grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, log_alpha, log_beta = ctx.saved_tensors
        grid, sizes = layout(x)
        x_grad = torch.empty_like(x)
        parameter_grads = log_alpha.new_zeros(2, len(log_alpha))
        backward_kernel[grid](x, log_alpha, log_beta, y_grad.contiguous(), x_grad, parameter_grads, *sizes)
        return x_grad, parameter_grads[0], parameter_grads[1]
