"""A length-keeping convolution over fp16 [batch, time, channel] tensors, with bias and residual fused in.

One Triton program does a matrix product per tap. Channel counts must be multiples of 16.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import FunctionCtx


@triton.jit(do_not_specialize=["length", "taps", "dilation"])
def convolve_kernel(
    x, weight, bias, residual, y, length, inputs, outputs, taps, dilation,
    ROWS: tl.constexpr, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr,
):  # fmt: skip
    time = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    first_row = tl.program_id(1) * length
    columns = tl.program_id(2) * OUTPUTS + tl.arange(0, OUTPUTS)[None, :]
    blocks = inputs // INPUTS
    total = tl.zeros((ROWS, OUTPUTS), tl.float32)
    for step in range(taps * blocks):
        source = time + (step // blocks - taps // 2) * dilation
        channels = (step % blocks) * INPUTS + tl.arange(0, INPUTS)[None, :]
        tile = tl.load(x + (first_row + source) * inputs + channels, (source >= 0) & (source < length), 0)
        weight_rows = step * INPUTS + tl.arange(0, INPUTS)[:, None]
        total = tl.dot(tile, tl.load(weight + weight_rows * outputs + columns), total)
    offsets = (first_row + time) * outputs + columns
    if bias is not None:
        total += tl.load(bias + columns)
    if residual is not None:
        total += tl.load(residual + offsets, time < length, 0)
    tl.store(y + offsets, total, time < length)


@triton.jit(do_not_specialize=["rows", "span", "length", "dilation"])
def weight_gradient_kernel(
    x, y_grad, weight_grad, bias_grad, rows, span, length, inputs, outputs, dilation,
    ROWS: tl.constexpr, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr,
):  # fmt: skip
    tap = tl.program_id(0)
    input_block = tl.program_id(1) // (outputs // OUTPUTS)
    channels = input_block * INPUTS + tl.arange(0, INPUTS)
    columns = tl.program_id(1) % (outputs // OUTPUTS) * OUTPUTS + tl.arange(0, OUTPUTS)
    shift = (tap - tl.num_programs(0) // 2) * dilation
    total = tl.zeros((INPUTS, OUTPUTS), tl.float32)
    column_sums = tl.zeros((INPUTS, OUTPUTS), tl.float32)
    for step in range(span):
        row = (tl.program_id(2) * span + step) * ROWS + tl.arange(0, ROWS)[:, None]
        source = row % length + shift
        inside = (row < rows) & (source >= 0) & (source < length)
        tile = tl.load(x + (row + shift) * inputs + channels[None, :], inside, 0)
        grad = tl.load(y_grad + row * outputs + columns[None, :], row < rows, 0)
        total = tl.dot(tl.trans(tile), grad, total)
        # A product with ones sums the rows without a reduction across threads.
        column_sums = tl.dot(tl.full((INPUTS, ROWS), 1, tl.float16), grad, column_sums)
    offsets = (tap * inputs + channels[:, None]) * outputs + columns[None, :]
    tl.atomic_add(weight_grad + offsets, total, sem="relaxed")
    if (tap == 0) & (input_block == 0):
        tl.atomic_add(bias_grad + columns, tl.sum(column_sums, 0) / INPUTS, sem="relaxed")


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, dilation: int
) -> Tensor:
    batch, length, _ = x.shape
    taps, inputs, outputs = weight.shape
    block_in, block_out = math.gcd(inputs, 64), math.gcd(outputs, 64)
    block_rows = 64 if block_out == 64 else 128
    weight = torch.empty(weight.shape, dtype=x.dtype, device=x.device).copy_(weight)
    y = x.new_empty(batch, length, outputs)
    convolve_kernel[triton.cdiv(length, block_rows), batch, outputs // block_out](
        x, weight, bias, residual, y, length, inputs, outputs, taps, dilation, block_rows, block_in, block_out
    )
    return y


def weight_gradient(x: Tensor, y_grad: Tensor, taps: int, dilation: int) -> tuple[Tensor, Tensor]:
    batch, length, inputs = x.shape
    outputs = y_grad.shape[-1]
    block_in, block_out, block_rows = math.gcd(inputs, 64), math.gcd(outputs, 64), 64
    blocks = (inputs // block_in) * (outputs // block_out)
    # Split the rows among enough programs to fill the GPU, but no more: each ends in atomic sums.
    programs = min(2048, 2**20 // (block_in * block_out))
    tiles = triton.cdiv(batch * length, block_rows)
    span = triton.cdiv(tiles * taps * blocks, programs)
    grads = torch.zeros(taps * inputs + 1, outputs, device=x.device)
    weight_grad, bias_grad = grads[:-1].view(taps, inputs, outputs), grads[-1]
    weight_gradient_kernel[taps, blocks, triton.cdiv(tiles, span)](
        x, y_grad, weight_grad, bias_grad, batch * length, span, length, inputs, outputs, dilation,
        block_rows, block_in, block_out, num_warps=block_out // 16,
    )  # fmt: skip
    return weight_grad, bias_grad


class Convolution(torch.autograd.Function):
    """The weight is fp32 [taps, inputs, outputs], with an odd number of taps."""

    @staticmethod
    def forward(
        ctx: FunctionCtx, x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor | None, dilation: int
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.dilation = dilation
        return convolve(x, weight, bias, residual, dilation)

    @staticmethod
    def backward(ctx: FunctionCtx, y_grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        y_grad = y_grad.contiguous()
        # A negative dilation walks the taps backwards, which is the transposed convolution.
        x_grad = convolve(y_grad, weight.mT, None, None, -ctx.dilation) if ctx.needs_input_grad[0] else None
        weight_grad, bias_grad = weight_gradient(x, y_grad, len(weight), ctx.dilation)
        return x_grad, weight_grad, bias_grad, y_grad if ctx.needs_input_grad[3] else None, None
