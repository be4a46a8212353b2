"""The connection to the Vulkan loader, and what each of its devices can do."""

import atexit
import os
import sys
from contextlib import suppress
from typing import Any

from vocoder.executors.vulkan import quirks
from vocoder.executors.vulkan.capabilities import Capabilities, DeviceKind, Matrices
from vocoder.executors.vulkan.driver.binding import (
    BFLOAT16,
    bfloat16_features,
    driver_errors,
    ffi,
    lib,
    link,
    query_list,
    text,
    version,
    vk,
)

MATRIX_EXTENSION = "VK_KHR_cooperative_matrix"
BFLOAT16_EXTENSION = "VK_KHR_shader_bfloat16"
STATISTICS_EXTENSION = "VK_KHR_pipeline_executable_properties"
_KINDS: dict[int, DeviceKind] = {1: "integrated", 2: "discrete", 3: "virtual"}
_GUESSED_CORES = {"discrete": 32, "integrated": 8, "virtual": 8, "software": 1}


class Adapter:
    def __init__(self, instance: Any, handle: Any) -> None:
        self._instance, self.handle = instance, handle
        self.extensions = {e.extensionName for e in vk.vkEnumerateDeviceExtensionProperties(handle, None)}
        self._core = vk.vkGetPhysicalDeviceProperties(handle)
        api = self._core.apiVersion
        self._v12 = self._properties(vk.VkPhysicalDeviceVulkan12Properties(), api >= version(1, 2))
        self._v13 = self._properties(vk.VkPhysicalDeviceVulkan13Properties(), api >= version(1, 3))
        self._features_12 = self._features(vk.VkPhysicalDeviceVulkan12Features(), api >= version(1, 2))
        self.driver = int(self._v12.driverID)
        self.refusal = quirks.refusal(self.driver, self._core.driverVersion)
        self.pins_subgroups = bool(self._v13.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT)
        offered = STATISTICS_EXTENSION in self.extensions
        self.spill_statistic = quirks.SPILL_STATISTICS.get(self.driver) if offered else None
        self.capabilities = self._capabilities()

    def _capabilities(self) -> Capabilities:
        core, limits, v12 = self._core, self._core.limits, self._v12
        kind, subgroup = _KINDS.get(core.deviceType, "software"), self._subgroup()
        float16 = bool(self._features_12.shaderFloat16 and v12.shaderRoundingModeRTEFloat16)
        memory = vk.vkGetPhysicalDeviceMemoryProperties(self.handle)
        heaps = [memory.memoryHeaps[index] for index in range(memory.memoryHeapCount)]
        own_heaps = [heap for heap in heaps if heap.flags & vk.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT] or heaps
        pci = self._properties(
            vk.VkPhysicalDevicePCIBusInfoPropertiesEXT(), "VK_EXT_pci_bus_info" in self.extensions
        )
        return Capabilities(
            name=core.deviceName,
            kind=kind,
            driver=f"{text(v12.driverName)} {text(v12.driverInfo)}".strip() or str(core.driverVersion),
            identity=f"{core.vendorID}:{core.deviceID}:{core.driverVersion}:{bytes(core.pipelineCacheUUID).hex()}",
            memory=max(heap.size for heap in own_heaps),
            cores=self._cores() or _GUESSED_CORES[kind],
            subgroup=subgroup,
            max_storage_range=limits.maxStorageBufferRange,
            max_groups=limits.maxComputeWorkGroupCount[0],
            max_threads=min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
            max_shared=limits.maxComputeSharedMemorySize,
            float16=float16,
            matrices=self._matrices(subgroup) if float16 and subgroup and self._trusts_matrices() else None,
            max_allocation=self._max_allocation(),
            cores_guessed=not self._cores(),
            registers=quirks.registers(core.vendorID),
            vendor=core.vendorID,
            bus=(pci.pciDomain, pci.pciBus, pci.pciDevice),
            layered=self.driver == quirks.DOZEN,
            exact_sine=quirks.has_exact_sine(self.driver),
            uuid=bytes(self._properties(vk.VkPhysicalDeviceIDProperties(), True).deviceUUID).hex(),
        )

    def _max_allocation(self) -> int:
        memory = self._properties(vk.VkPhysicalDeviceMaintenance3Properties(), True).maxMemoryAllocationSize
        return int(min(memory, self._v13.maxBufferSize or memory))

    def _subgroup(self) -> int:
        operations = self._properties(vk.VkPhysicalDeviceSubgroupProperties(), True).supportedOperations
        usable = (
            (self.pins_subgroups or self._v13.minSubgroupSize == self._v13.maxSubgroupSize)
            and operations & vk.VK_SUBGROUP_FEATURE_SHUFFLE_BIT
            and not quirks.breaks_shuffles(self.driver, self._core.vendorID)
        )
        return int(self._v13.minSubgroupSize) if usable else 0

    def _cores(self) -> int:
        nvidia = self._properties(
            vk.VkPhysicalDeviceShaderSMBuiltinsPropertiesNV(), "VK_NV_shader_sm_builtins" in self.extensions
        )
        amd = self._properties(
            vk.VkPhysicalDeviceShaderCorePropertiesAMD(), "VK_AMD_shader_core_properties" in self.extensions
        )
        amd_units = amd.shaderEngineCount * amd.shaderArraysPerEngineCount * amd.computeUnitsPerShaderArray
        return int(nvidia.shaderSMCount or amd_units)

    def _trusts_matrices(self) -> bool:
        mixed_dot = self._v13.integerDotProduct4x8BitPackedMixedSignednessAccelerated
        return (
            MATRIX_EXTENSION in self.extensions
            and self._features_12.vulkanMemoryModel
            and not quirks.fakes_matrices(self.driver, self._v13.minSubgroupSize, mixed_dot)
            and not os.environ.get("VOCODER_NO_MATRICES")  # even the query crashes some drivers
        )

    def _matrices(self, subgroup: int) -> Matrices | None:
        offered = self._features(bfloat16_features(), BFLOAT16_EXTENSION in self.extensions)
        bfloat16 = bool(
            offered.multiviewTessellationShader and vk.vkGetPhysicalDeviceFeatures(self.handle).shaderInt16
        )
        half, single = vk.VK_COMPONENT_TYPE_FLOAT16_KHR, vk.VK_COMPONENT_TYPE_FLOAT32_KHR
        offers = {
            (offer.AType, offer.CType, offer.MSize, offer.NSize, offer.KSize)
            for offer in self._matrix_offers()
            if (offer.BType, offer.ResultType, offer.scope)
            == (offer.AType, offer.CType, vk.VK_SCOPE_SUBGROUP_KHR)
        }
        shapes = [
            Matrices(
                m,
                n,
                k,
                subgroup,
                (half, half, m, n, k) in offers,
                bfloat16 and (BFLOAT16, single, m, n, k) in offers,
            )
            for factor, total, m, n, k in sorted(offers)
            # The kernel moves values eight at a time.
            if (factor, total) == (half, single) and n % 8 == k % 8 == n * k % (8 * subgroup) == 0
        ]
        return min(shapes, key=lambda s: abs(s.m - 16) + abs(s.n - 16) + abs(s.k - 16), default=None)

    def _matrix_offers(self) -> Any:
        # Called directly, because the package's wrapper leaves sType unset.
        name = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
        query = ffi.cast(f"PFN_{name}", lib.vkGetInstanceProcAddr(self._instance, name.encode()))
        kind = vk.VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR
        return query_list("VkCooperativeMatrixPropertiesKHR", kind, query, self.handle)

    def _properties(self, struct: Any, available: bool) -> Any:
        """Fills `struct` if the device knows it. Otherwise it stays all zeros."""
        if available:
            head = link(vk.VkPhysicalDeviceProperties2(), struct)
            lib.vkGetPhysicalDeviceProperties2(self.handle, ffi.addressof(head))
        return struct

    def _features(self, struct: Any, available: bool) -> Any:
        if available:
            head = link(vk.VkPhysicalDeviceFeatures2(), struct)
            lib.vkGetPhysicalDeviceFeatures2(self.handle, ffi.addressof(head))
        return struct


# The last instance to close stays alive, or the loader would unload the drivers, and load them again for the
# next model. On an H100, a process that did so over and over failed.
_idle: list[Any] = []


class Instance:
    @driver_errors()
    def __init__(self) -> None:
        for name, value in quirks.ENVIRONMENT.get(sys.platform, {}).items():
            os.environ.setdefault(name, value)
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
        return [
            Adapter(self.handle, handle)
            for handle in handles
            if vk.vkGetPhysicalDeviceProperties(handle).apiVersion >= version(1, 1)
        ]

    def close(self) -> None:
        _destroy_idle()
        _idle.append(self.handle)


def _destroy_idle() -> None:
    with suppress(IndexError):  # without a lock, since a finaliser or a fork can come at any time
        while True:
            vk.vkDestroyInstance(_idle.pop(), None)


atexit.register(_destroy_idle)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_destroy_idle)  # a driver does not survive a fork, so a child starts afresh
