"""Times the fused snake and softmax beside torch.compile and torch.softmax, on tensors larger than the cache.

python -m benchmarks.kernels
"""

import statistics
from collections.abc import Callable
from contextlib import closing
from functools import partial

import torch

from vocoder.diagnostics.kernel_speed import SNAKE_CHANNELS, SOFTMAX_ROWS, tensor_values, time_kernels
from vocoder.diagnostics.timing import warm_up
from vocoder.runtime.devices import open_gpu

TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


@torch.compile(dynamic=False)
def snake(x: torch.Tensor, alpha: torch.Tensor, inv_beta: torch.Tensor) -> torch.Tensor:
    return (x + torch.sin(x * alpha) ** 2 * inv_beta).to(x.dtype)


def gpu_seconds(call: Callable[[], object]) -> float:
    warm_up(lambda: (call(), torch.cuda.synchronize()), 0.1)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(20)]
    for event in events:
        call()
        event.record()
    torch.cuda.synchronize()
    return statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:])) / 1e3


def time_torch(values: int) -> dict[tuple[str, str], float]:
    seconds = {}
    parameters = torch.randn(2, SNAKE_CHANNELS, device="cuda").exp()
    for name, dtype in TYPES.items():
        x = torch.randn(values, device="cuda").to(dtype)
        seconds["snake", name] = gpu_seconds(partial(snake, x.view(-1, SNAKE_CHANNELS), *parameters))
        for row in SOFTMAX_ROWS:
            seconds[f"softmax, rows of {row}", name] = gpu_seconds(
                partial(torch.softmax, x.view(-1, row), -1)
            )
    return seconds


def main() -> None:
    with closing(open_gpu("vulkan")) as gpu:
        print(f"{tensor_values(gpu):,} values on {gpu.description}")
        speeds, peer = list(time_kernels(gpu)), time_torch(tensor_values(gpu))
    for speed in speeds:
        share = speed.gigabytes_per_second / speeds[0].gigabytes_per_second
        rate = (
            f"{speed.teraflops:5.0f} TFLOP/s"
            if speed.flops
            else f"{speed.gigabytes_per_second:5.0f} GB/s {share:4.0%} of copy"
        )
        theirs = peer.get((speed.kernel, speed.type))
        print(
            f"{speed.kernel:35}{speed.type:16}{1e6 * speed.seconds:7.0f} us {rate}"
            + (f"  PyTorch {1e6 * theirs:4.0f} us" if theirs else "")
        )


if __name__ == "__main__":
    main()
