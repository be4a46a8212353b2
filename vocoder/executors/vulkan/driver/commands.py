"""Command buffers that are recorded once and submitted many times."""

from typing import Any

import numpy as np

from vocoder.common.arrays import Array
from vocoder.errors import DeviceError
from vocoder.executors.vulkan.driver.binding import check, driver_errors, ffi, lib, vk
from vocoder.executors.vulkan.driver.device import Buffer, Device, Fence
from vocoder.executors.vulkan.driver.pipelines import COMPUTE, PUSH_BYTES, DescriptorSet, Pipelines
from vocoder.executors.vulkan.shader import Shader

# For each user of memory: its pipeline stage, and its access flags for reading and for writing.
_USERS = {
    "shader": (
        vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
        vk.VK_ACCESS_SHADER_READ_BIT,
        vk.VK_ACCESS_SHADER_WRITE_BIT,
    ),
    "copy": (
        vk.VK_PIPELINE_STAGE_TRANSFER_BIT,
        vk.VK_ACCESS_TRANSFER_READ_BIT,
        vk.VK_ACCESS_TRANSFER_WRITE_BIT,
    ),
    "host": (vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_ACCESS_HOST_READ_BIT, 0),
}
_BIND_POINT = vk.VK_PIPELINE_BIND_POINT_COMPUTE


class Timestamps:
    @driver_errors()
    def __init__(self, device: Device, count: int) -> None:
        if not device.timestamp_bits:
            raise DeviceError("this GPU has no timestamps")
        self._device, self.count = device, count
        info = vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=count)
        self.handle = vk.vkCreateQueryPool(device.handle, info, None)

    def intervals(self) -> Array:
        """Seconds from each timestamp to the next."""
        ticks = np.empty(self.count, np.uint64)
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        data = ffi.from_buffer(ticks)
        check(
            lib.vkGetQueryPoolResults(
                self._device.handle, self.handle, 0, self.count, ticks.nbytes, data, 8, flags
            )
        )
        elapsed = np.diff(ticks) & np.uint64((1 << self._device.timestamp_bits) - 1)
        return elapsed * float(self._device.timestamp_seconds)

    def close(self) -> None:
        vk.vkDestroyQueryPool(self._device.handle, self.handle, None)


class Commands:
    """Record, `finish`, then `submit` at will."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._buffers: list[Any] = []
        self._submissions: list[Any] = []
        self._begin()

    def split(self) -> None:
        """Starts a new submission, so that none runs long enough to wake the system's watchdog."""
        self.finish()
        self._begin()

    @driver_errors()
    def finish(self) -> None:
        vk.vkEndCommandBuffer(self._current)
        self._submissions.append(vk.VkSubmitInfo(pCommandBuffers=[self._current]))

    def submit(self, fence: Fence) -> None:
        for info in self._submissions:
            signal = fence.handle if info is self._submissions[-1] else ffi.NULL
            check(lib.vkQueueSubmit(self._device.queue, 1, ffi.addressof(info), signal))

    def copy(self, source: Buffer, target: Buffer, size: int, *, start: int = 0, to: int = 0) -> None:
        vk.vkCmdCopyBuffer(self._current, source.handle, target.handle, 1, [vk.VkBufferCopy(start, to, size)])

    def fill(self, buffer: Buffer, word: int) -> None:
        lib.vkCmdFillBuffer(self._current, buffer.handle, 0, buffer.size, word)

    def barrier(self, before: str = "shader", after: str = "shader") -> None:
        (source, _, written), (target, reads, writes) = _USERS[before], _USERS[after]
        kind = vk.VK_STRUCTURE_TYPE_MEMORY_BARRIER
        memory = ffi.new("VkMemoryBarrier*", (kind, ffi.NULL, written, reads | writes))
        lib.vkCmdPipelineBarrier(self._current, source, target, 0, 1, memory, 0, ffi.NULL, 0, ffi.NULL)

    def dispatch(
        self,
        pipelines: Pipelines,
        shader: Shader,
        sets: tuple[DescriptorSet, ...],
        arguments: bytes,
        groups: int,
        depth: int,
    ) -> None:
        """Runs at least `groups` workgroups, spread over x and y, for each of `depth` values of z."""
        current, layout = self._current, pipelines.layout
        lib.vkCmdBindPipeline(current, _BIND_POINT, pipelines[shader])
        for each in sets:
            if self._bound.get(each.number) is not each:
                self._bound[each.number] = each
                lib.vkCmdBindDescriptorSets(
                    current, _BIND_POINT, layout, each.number, 1, each.handles, 0, ffi.NULL
                )
        lib.vkCmdPushConstants(current, layout, COMPUTE, 0, PUSH_BYTES, arguments.ljust(PUSH_BYTES, b"\0"))
        height = -(-groups // self._device.capabilities.max_groups)
        lib.vkCmdDispatch(current, -(-groups // height), height, depth)

    def timestamp(self, timestamps: Timestamps, index: int) -> None:
        if index == 0:
            lib.vkCmdResetQueryPool(self._current, timestamps.handle, 0, timestamps.count)
        stage = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
        lib.vkCmdWriteTimestamp(self._current, stage, timestamps.handle, index)

    def close(self) -> None:
        vk.vkFreeCommandBuffers(
            self._device.handle, self._device.command_pool, len(self._buffers), self._buffers
        )

    @driver_errors()
    def _begin(self) -> None:
        info = vk.VkCommandBufferAllocateInfo(commandPool=self._device.command_pool, commandBufferCount=1)
        self._current = vk.vkAllocateCommandBuffers(self._device.handle, info)[0]
        self._buffers.append(self._current)
        self._bound: dict[int, DescriptorSet] = {}
        vk.vkBeginCommandBuffer(self._current, vk.VkCommandBufferBeginInfo())
