"""Keeps the kernels' weights on the GPU."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np

from vocoder.common.arrays import Array
from vocoder.errors import DeviceError
from vocoder.executors.vulkan.driver.device import Buffer
from vocoder.executors.vulkan.driver.pipelines import WEIGHTS_SET, DescriptorSet
from vocoder.executors.vulkan.gpu import Gpu
from vocoder.graph.node import Node

# Layers share buffers of about this size: few enough for any allocation limit, and within any storage range.
BLOCK_BYTES = 32 << 20
STAGING_BYTES = 16 << 20
ALIGNMENT = 256


class Place(NamedTuple):
    block: DescriptorSet
    at: int  # in 16-byte units


def upload_weights(
    gpu: Gpu, packers: Mapping[Node, Callable[[], Array]], owner: ExitStack
) -> dict[Node, Place]:
    """Packs each node's weights and copies them to the device. `owner` gets the buffers."""
    places: dict[Node, Place] = {}
    with gpu.temporaries() as stack:
        staging = stack.enter_context(closing(Buffer(gpu.device, STAGING_BYTES, "host")))
        for offsets, content in _blocks(_packed(packers)):
            if len(content) > gpu.capabilities.max_storage_range:
                raise DeviceError(f"one layer's weights ({len(content) >> 20} MiB) exceed its largest buffer")
            buffer = owner.enter_context(closing(Buffer(gpu.device, len(content))))
            for start in range(0, len(content), STAGING_BYTES):
                part = content[start : start + STAGING_BYTES]
                staging.bytes[: len(part)] = part
                staging.flush()
                with gpu.run_once() as commands:
                    commands.copy(staging, buffer, len(part), to=start)
                    commands.barrier(before="copy")
            block = DescriptorSet(gpu.device, gpu.pipelines.set_layouts, WEIGHTS_SET, [buffer])
            owner.callback(block.close)
            places |= {node: Place(block, offset // 16) for node, offset in offsets.items()}
    return places


def _packed(packers: Mapping[Node, Callable[[], Array]]) -> Iterator[tuple[Node, Array]]:
    """Packs on all cores, but only a little ahead of the upload, to bound the memory that it takes."""
    threads = os.cpu_count() or 1
    ahead: deque[tuple[Node, Future[Array]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for index, (node, pack) in enumerate(packers.items(), start=1):
            ahead.append((node, pool.submit(pack)))
            while len(ahead) > (4 * threads if index < len(packers) else 0):
                done, future = ahead.popleft()
                yield done, future.result().reshape(-1).view(np.uint8)


def _blocks(packed: Iterator[tuple[Node, Array]]) -> Iterator[tuple[dict[Node, int], Array]]:
    offsets: dict[Node, int] = {}
    parts: list[Array] = []
    size = 0
    for node, content in packed:
        if size and size + len(content) > BLOCK_BYTES:
            yield offsets, np.concatenate(parts)
            offsets, parts, size = {}, [], 0
        offsets[node] = size
        parts += [content, np.zeros(-len(content) % ALIGNMENT, np.uint8)]
        size += len(content) + len(parts[-1])
    yield offsets, np.concatenate(parts)
