"""Times kernels by the GPU's own timestamps. Importing this needs a Vulkan loader."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from vocoder.diagnostics import kernel_cases
from vocoder.diagnostics.kernel_checks import STORAGE_TYPES, Variant, conv_variants
from vocoder.diagnostics.timing import warm_up
from vocoder.executors.vulkan.executor import VulkanExecutor
from vocoder.executors.vulkan.gpu import Gpu
from vocoder.executors.vulkan.inspection import time_steps
from vocoder.graph import layers
from vocoder.graph.node import Features, Graph, Node, graph_input
from vocoder.graph.ops import Unary
from vocoder.graph.rules import fuse

REPEATS = 7
TESTED = "tested"
SNAKE_CHANNELS = 512
SOFTMAX_ROWS = (256, 1024, 4096, 8192)


@dataclass(frozen=True)
class KernelSpeed:
    kernel: str
    type: str
    dispatches: int
    seconds: float
    bytes: int  # of activations, each input read once and the output written once
    flops: int

    @property
    def gigabytes_per_second(self) -> float:
        return self.bytes / self.seconds / 1e9

    @property
    def teraflops(self) -> float:
        return self.flops / self.seconds / 1e12


def profile(executor: VulkanExecutor, features: Features) -> list[KernelSpeed]:
    """By kind of kernel and width, slowest first. Run one by one, they add up to a little more."""
    features = executor.graph.part(features, 0, executor.chunk_frames - executor.context.overhang)
    frames, times, counts = (
        executor.graph.frames(features),
        _time_nodes(executor, features),
        executor.dispatches(features),
    )
    groups: dict[str, list[Node]] = defaultdict(list)
    for node in times:
        groups[f"{type(node.op).__name__}, {node.channels} channels"].append(node)
    speeds = [
        KernelSpeed(
            name,
            executor.precision,
            dispatches=sum(counts[node] for node in nodes),
            seconds=sum(times[node] for node in nodes),
            bytes=sum(_bytes(executor, (node, *node.inputs), frames) for node in nodes),
            flops=sum(node.frame_flops for node in nodes) * frames,
        )
        for name, nodes in groups.items()
    ]
    return sorted(speeds, key=lambda speed: -speed.seconds)


def tensor_values(gpu: Gpu) -> int:
    """Several times any GPU's cache, where the device has room. A software driver gets a token size."""
    device = gpu.capabilities
    room = min(device.max_storage_range // 16, device.memory // 128, 1 << 26)
    return 1 << 17 if device.kind == "software" else 1 << room.bit_length() - 1


def time_kernels(gpu: Gpu) -> Iterator[KernelSpeed]:
    """A plain copy first, as the ceiling."""
    # By a shader, because NVIDIA's own buffer copy reaches less than a third of that speed.
    yield _time_alone(
        gpu, "copy", lambda x: x.apply(Unary("leaky")), SNAKE_CHANNELS, Variant("fp16"), fused=False
    )
    for variant in STORAGE_TYPES:
        yield _time_alone(gpu, "snake", kernel_cases.snake, SNAKE_CHANNELS, variant)
        yield _time_alone(gpu, "snake, naive", kernel_cases.snake, SNAKE_CHANNELS, variant, fused=False)
        yield _time_alone(gpu, "alias-free snake", kernel_cases.alias_free_snake, SNAKE_CHANNELS, variant)
        for row in SOFTMAX_ROWS:
            yield _time_alone(gpu, f"softmax, rows of {row}", layers.softmax, row, variant)
    channels = 32 if gpu.capabilities.kind == "software" else 512
    weight = kernel_cases.weight(channels, channels, 7)
    for variant in conv_variants(gpu.capabilities):
        name = f"convolution, {channels} channels, 7 taps"
        yield _time_alone(gpu, name, lambda x: layers.conv(x, weight), channels, variant)


def _time_alone(
    gpu: Gpu, name: str, build: Callable[[Node], Node], channels: int, variant: Variant, fused: bool = True
) -> KernelSpeed:
    """Convolutions blow a small input up and shrink the result, so that the big tensors stay on the GPU."""
    rate = 16384 // channels
    x = layers.conv_transposed(graph_input(8), kernel_cases.values(8, channels, rate, spread=0.4), rate, 0)
    x = x.stored(fp32=False).leaky(1.0).named(TESTED)  # or the convolution would take a snake in
    y, weight = build(x), kernel_cases.weight(1, channels)
    sinks = [layers.linear(y, weight).named("sink") for _ in range(2)]  # as would a single one after it
    graph = Graph(sinks[0] + sinks[1])
    graph = fuse(graph)[0] if fused else graph
    with closing(VulkanExecutor(graph, gpu, variant.precision, half_sums=variant.half_sums)) as executor:
        frames = min(tensor_values(gpu) // 16384, executor.chunk_frames)
        times = _time_nodes(executor, {"frames": kernel_cases.values(8, frames)})
        nodes = [node for node in times if node.name == TESTED and node.identity is not x.identity]
        seconds, flops = sum(times[node] for node in nodes), sum(node.frame_flops for node in nodes) * frames
        return KernelSpeed(name, str(variant), len(nodes), seconds, _bytes(executor, (x, x), frames), flops)


def _time_nodes(executor: VulkanExecutor, features: Features) -> dict[Node, float]:
    nodes, piece = [node for level in executor.program.levels for node in level], executor.whole(features)
    warm_up(lambda: executor.run([piece]))
    seconds = np.median(time_steps(executor, piece, [[node] for node in nodes], REPEATS), axis=0)
    return dict(zip(nodes, seconds.tolist(), strict=True))


def _bytes(executor: VulkanExecutor, tensors: Sequence[Node], frames: int) -> int:
    target = executor.program.target
    return sum(node.rows(frames) * target.row_bytes(node) for node in tensors if not node.is_constant)
