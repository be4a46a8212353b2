"""An open device: its queue, buffers and fences."""

import time
from typing import Any, Literal

import numpy as np

from vocoder.common.arrays import Array
from vocoder.errors import DeviceError, OutOfDeviceMemory
from vocoder.executors.vulkan.capabilities import Capabilities
from vocoder.executors.vulkan.driver.binding import (
    bfloat16_features,
    check,
    driver_errors,
    ffi,
    lib,
    link,
    vk,
)
from vocoder.executors.vulkan.driver.instance import (
    BFLOAT16_EXTENSION,
    MATRIX_EXTENSION,
    STATISTICS_EXTENSION,
    Adapter,
)

_LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
_VISIBLE, _COHERENT = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT, vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_MAPPED, _CACHED = _VISIBLE | _COHERENT, _VISIBLE | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
# Kinds of memory, best first. The host writes uncached memory quickly, but reads it very slowly.
_MEMORY = {
    "device": (_LOCAL,),
    "upload": (_LOCAL | _MAPPED, _MAPPED),
    "host": (_CACHED | _COHERENT, _CACHED, _MAPPED),
}
# A thread that sleeps on a fence wakes about 0.1 ms late, which is much of a short clip's time.
POLLING_SECONDS = 0.004
_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)


class Device:
    @driver_errors()
    def __init__(self, adapter: Adapter, capabilities: Capabilities) -> None:
        """Enables only what `capabilities` claims, which may be less than the adapter offers."""
        if adapter.refusal:
            raise DeviceError(f"{capabilities.name}: {adapter.refusal}")
        self.adapter, self.capabilities = adapter, capabilities
        self.allocated = self.peak_allocated = 0  # bytes
        self.hung = False  # work may still be running, so nothing can be freed safely
        self.polls = True  # while it waits for a fence. That takes the GIL from other threads
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle)
        # Prefer a queue without graphics. On the others, NVIDIA's driver halves each core's shared memory.
        computing = [i for i, family in enumerate(families) if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT]
        self.family = min(computing, key=lambda i: families[i].queueFlags & vk.VK_QUEUE_GRAPHICS_BIT)
        self.timestamp_bits = families[self.family].timestampValidBits
        properties = vk.vkGetPhysicalDeviceProperties(adapter.handle)
        self.timestamp_seconds = properties.limits.timestampPeriod * 1e-9
        memory = vk.vkGetPhysicalDeviceMemoryProperties(adapter.handle)
        self.memory_types = [memory.memoryTypes[i].propertyFlags for i in range(memory.memoryTypeCount)]
        if not any(flags & _LOCAL for flags in self.memory_types):  # then the host's memory is its own
            self.memory_types = [flags | _LOCAL for flags in self.memory_types]

        extensions = [name for name in ["VK_KHR_portability_subset"] if name in adapter.extensions]
        matrices = capabilities.matrices
        features = []
        if capabilities.float16:
            features.append(
                vk.VkPhysicalDeviceVulkan12Features(shaderFloat16=1, vulkanMemoryModel=bool(matrices))
            )
        if capabilities.subgroup:
            features.append(
                vk.VkPhysicalDeviceVulkan13Features(
                    subgroupSizeControl=1, computeFullSubgroups=1, maintenance4=1
                )
            )
        if matrices:
            extensions.append(MATRIX_EXTENSION)
            features.append(vk.VkPhysicalDeviceCooperativeMatrixFeaturesKHR(cooperativeMatrix=1))
        if matrices and matrices.bfloat16:
            extensions.append(BFLOAT16_EXTENSION)
            features.append(bfloat16_features(enabled=True))
            features.append(vk.VkPhysicalDeviceFeatures2(features=vk.VkPhysicalDeviceFeatures(shaderInt16=1)))
        if adapter.spill_statistic:
            extensions.append(STATISTICS_EXTENSION)
            features.append(
                vk.VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR(pipelineExecutableInfo=1)
            )
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.family, pQueuePriorities=[1.0])
        info = vk.VkDeviceCreateInfo(pQueueCreateInfos=[queue], ppEnabledExtensionNames=extensions or None)
        self.handle = vk.vkCreateDevice(adapter.handle, link(info, *features), None)
        self.queue = vk.vkGetDeviceQueue(self.handle, self.family, 0)
        pool = vk.VkCommandPoolCreateInfo(queueFamilyIndex=self.family)
        self.command_pool = vk.vkCreateCommandPool(self.handle, pool, None)

    def drain(self) -> None:
        """Waits for submitted work, so that what it uses can be freed. A lost device returns at once."""
        if not self.hung:
            lib.vkDeviceWaitIdle(self.handle)

    def close(self) -> None:
        vk.vkDestroyCommandPool(self.handle, self.command_pool, None)
        vk.vkDestroyDevice(self.handle, None)


class Buffer:
    """The host reaches all but `device` memory as `bytes`. It should only write `upload` memory.

    `host` memory needs `flush` after the host writes it, and `invalidate` before the host reads it.
    """

    bytes: Array

    @driver_errors()
    def __init__(
        self, device: Device, size: int, memory: Literal["device", "upload", "host"] = "device"
    ) -> None:
        self._device, self.size = device, size
        self.handle = vk.vkCreateBuffer(device.handle, vk.VkBufferCreateInfo(size=size, usage=_USAGE), None)
        try:
            needs = vk.vkGetBufferMemoryRequirements(device.handle, self.handle)
            self._memory, flags = self._allocate(needs, _MEMORY[memory])
        except BaseException:
            vk.vkDestroyBuffer(device.handle, self.handle, None)
            raise
        vk.vkBindBufferMemory(device.handle, self.handle, self._memory, 0)
        if memory != "device":
            mapped = vk.vkMapMemory(device.handle, self._memory, 0, needs.size, 0)
            self.bytes = np.frombuffer(mapped, np.uint8)[:size]
        self._coherent = flags & _COHERENT
        device.allocated += size
        device.peak_allocated = max(device.peak_allocated, device.allocated)

    def flush(self) -> None:
        self._synchronise(lib.vkFlushMappedMemoryRanges)

    def invalidate(self) -> None:
        self._synchronise(lib.vkInvalidateMappedMemoryRanges)

    def _synchronise(self, function: Any) -> None:
        if not self._coherent:
            whole = vk.VkMappedMemoryRange(memory=self._memory, size=(1 << 64) - 1)
            check(function(self._device.handle, 1, ffi.addressof(whole)))

    def _allocate(self, needs: Any, preferences: tuple[int, ...]) -> tuple[Any, int]:
        for wanted in preferences:
            for index, flags in enumerate(self._device.memory_types):
                if needs.memoryTypeBits >> index & 1 and flags & wanted == wanted:
                    info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=index)
                    try:
                        return vk.vkAllocateMemory(self._device.handle, info, None), flags
                    except vk.VkErrorOutOfDeviceMemory:
                        continue  # another type may sit on a larger heap
        raise OutOfDeviceMemory(f"the GPU has no room for {self.size >> 20} MiB more")

    def close(self) -> None:
        vk.vkDestroyBuffer(self._device.handle, self.handle, None)
        vk.vkFreeMemory(self._device.handle, self._memory, None)
        self._device.allocated -= self.size


class Fence:
    @driver_errors()
    def __init__(self, device: Device) -> None:
        self._device = device
        self.handle = vk.vkCreateFence(device.handle, vk.VkFenceCreateInfo(), None)
        self._handles = ffi.new("VkFence[]", [self.handle])
        # A chunk takes a fraction of a second, but a software driver compiles as it goes.
        software = device.capabilities.kind == "software"
        self.patience = 600.0 if software else 30.0
        self._polling = 0.0 if software else POLLING_SECONDS

    def wait(self) -> None:
        """Waits for the signal, and clears it."""
        handle, result, end = self._device.handle, vk.VK_TIMEOUT, time.perf_counter() + self._polling
        while result == vk.VK_TIMEOUT and self._device.polls and time.perf_counter() < end:
            result = lib.vkWaitForFences(handle, 1, self._handles, 1, 0)
        if result == vk.VK_TIMEOUT:
            result = lib.vkWaitForFences(handle, 1, self._handles, 1, int(self.patience * 1e9))
        if result == vk.VK_TIMEOUT:
            self._device.hung = True
            raise DeviceError(f"the GPU did not answer within {self.patience:g} s")
        check(result)
        check(lib.vkResetFences(self._device.handle, 1, self._handles))

    def close(self) -> None:
        vk.vkDestroyFence(self._device.handle, self.handle, None)
