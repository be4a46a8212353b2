"""Finds the Vulkan devices and reads their capabilities."""

import os
from dataclasses import dataclass
from typing import Any

from vocoder.executors.vulkan.capabilities import Capabilities, DeviceKind, Matrices
from vocoder.executors.vulkan.driver.binding import chain, check, driver_errors, ffi, lib, text, version, vk
from vocoder.executors.vulkan.quirks import fakes_matrices

MATRIX_EXTENSION = "VK_KHR_cooperative_matrix"
_KINDS: dict[int, DeviceKind] = {1: "integrated", 2: "discrete", 3: "virtual"}
_GUESSED_CORES = {"discrete": 32, "integrated": 8, "virtual": 8, "software": 1}


@dataclass(frozen=True)
class Adapter:
    handle: Any
    extensions: frozenset[str]
    capabilities: Capabilities


class Instance:
    @driver_errors()
    def __init__(self) -> None:
        # MoltenVK's devices are listed only on request.
        portable = "VK_KHR_portability_enumeration"
        offered = any(e.extensionName == portable for e in vk.vkEnumerateInstanceExtensionProperties(None))
        application = vk.VkApplicationInfo(pApplicationName="vocoder", apiVersion=version(1, 3))
        info = vk.VkInstanceCreateInfo(
            flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if offered else 0,
            pApplicationInfo=application,
            ppEnabledExtensionNames=[portable] if offered else None,
        )
        self.handle = vk.vkCreateInstance(info, None)

    @driver_errors()
    def adapters(self) -> list[Adapter]:
        """The devices with Vulkan 1.1 or later, in the loader's order."""
        handles = vk.vkEnumeratePhysicalDevices(self.handle)
        versions = [vk.vkGetPhysicalDeviceProperties(handle).apiVersion for handle in handles]
        return [
            self._adapter(h, api) for h, api in zip(handles, versions, strict=True) if api >= version(1, 1)
        ]

    def close(self) -> None:
        vk.vkDestroyInstance(self.handle, None)

    def _adapter(self, handle: Any, api: int) -> Adapter:
        extensions = frozenset(e.extensionName for e in vk.vkEnumerateDeviceExtensionProperties(handle, None))
        subgroups = vk.VkPhysicalDeviceSubgroupProperties()
        properties_12, features_12 = (
            vk.VkPhysicalDeviceVulkan12Properties(),
            vk.VkPhysicalDeviceVulkan12Features(),
        )
        properties_13 = vk.VkPhysicalDeviceVulkan13Properties()
        nvidia, amd = (
            vk.VkPhysicalDeviceShaderSMBuiltinsPropertiesNV(),
            vk.VkPhysicalDeviceShaderCorePropertiesAMD(),
        )
        properties, features = (
            chain(vk.VkPhysicalDeviceProperties2(), subgroups),
            vk.VkPhysicalDeviceFeatures2(),
        )
        if api >= version(1, 2):
            chain(properties, properties_12)
            chain(features, features_12)
        if api >= version(1, 3):
            chain(properties, properties_13)
        if "VK_NV_shader_sm_builtins" in extensions:
            chain(properties, nvidia)
        if "VK_AMD_shader_core_properties" in extensions:
            chain(properties, amd)
        lib.vkGetPhysicalDeviceProperties2(handle, ffi.addressof(properties))
        lib.vkGetPhysicalDeviceFeatures2(handle, ffi.addressof(features))

        device, limits = properties.properties, properties.properties.limits
        kind = _KINDS.get(device.deviceType, "software")
        float16 = bool(features_12.shaderFloat16 and properties_12.shaderRoundingModeRTEFloat16)
        accelerated_dot = bool(properties_13.integerDotProduct4x8BitPackedMixedSignednessAccelerated)
        matrices = None
        if (
            MATRIX_EXTENSION in extensions
            and float16
            and features_12.vulkanMemoryModel
            and properties_13.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT
            and not fakes_matrices(properties_12.driverID, properties_13.minSubgroupSize, accelerated_dot)
            and not os.environ.get("VOCODER_NO_MATRICES")  # even the query crashes some drivers
        ):
            matrices = self._matrices(handle, properties_13.minSubgroupSize)
        memory = vk.vkGetPhysicalDeviceMemoryProperties(handle)
        heaps = [memory.memoryHeaps[index] for index in range(memory.memoryHeapCount)]
        amd_cores = amd.shaderEngineCount * amd.shaderArraysPerEngineCount * amd.computeUnitsPerShaderArray
        driver = f"{text(properties_12.driverName)} {text(properties_12.driverInfo)}".strip()
        uuid = bytes(device.pipelineCacheUUID).hex()
        capabilities = Capabilities(
            name=text(device.deviceName),
            kind=kind,
            driver=driver or f"version {device.driverVersion}",
            identity=f"{device.vendorID}:{device.deviceID}:{device.driverVersion}:{uuid}",
            memory=max(heap.size for heap in heaps if heap.flags & vk.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT),
            cores=nvidia.shaderSMCount or amd_cores or _GUESSED_CORES[kind],
            subgroup=subgroups.subgroupSize,
            max_storage_range=limits.maxStorageBufferRange,
            max_groups=limits.maxComputeWorkGroupCount[0],
            max_threads=min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
            max_shared=limits.maxComputeSharedMemorySize,
            float16=float16,
            matrices=matrices,
        )
        return Adapter(handle, extensions, capabilities)

    def _matrices(self, handle: Any, subgroup: int) -> Matrices | None:
        # Called directly, because the package's wrapper leaves sType unset.
        name = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
        query = ffi.cast(f"PFN_{name}", lib.vkGetInstanceProcAddr(self.handle, name.encode()))
        count = ffi.new("uint32_t*")
        check(query(handle, count, ffi.NULL))
        blank = {"sType": vk.VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR}
        offers = ffi.new("VkCooperativeMatrixPropertiesKHR[]", [blank] * count[0])
        check(query(handle, count, offers))
        half, single = vk.VK_COMPONENT_TYPE_FLOAT16_KHR, vk.VK_COMPONENT_TYPE_FLOAT32_KHR
        shapes = [
            Matrices(offer.MSize, offer.NSize, offer.KSize, subgroup)
            for offer in offers
            if (offer.AType, offer.BType, offer.CType, offer.ResultType) == (half, half, single, single)
            and offer.scope == vk.VK_SCOPE_SUBGROUP_KHR
            # The kernel moves values eight at a time.
            and offer.NSize % 8 == offer.KSize % 8 == offer.NSize * offer.KSize % (8 * subgroup) == 0
        ]
        return min(shapes, key=lambda s: abs(s.m - 16) + abs(s.n - 16) + abs(s.k - 16), default=None)
