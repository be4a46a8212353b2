"""Compiles shaders, in parallel and through a cache on disk, and binds buffers to them."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from vocoder.common.folders import read_cache, write_cache
from vocoder.executors.vulkan import quirks
from vocoder.executors.vulkan.driver.binding import driver_errors, ffi, lib, link, query_list, text, vk
from vocoder.executors.vulkan.driver.device import Buffer, Device
from vocoder.executors.vulkan.shader import Shader, sources_digest

_STORAGE, _UNIFORM = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
WORKSPACE_SET, WEIGHTS_SET = 0, 1
# Arena, piece table, inputs and outputs; then weights. A device need not bind more storage buffers.
_SETS = ((_STORAGE, _UNIFORM, _STORAGE, _STORAGE), (_STORAGE,))
PUSH_BYTES = 128
COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_FULL_SUBGROUPS = 2  # a stage flag that the vulkan package has no value for
_CAPTURE_STATISTICS = 0x40  # a pipeline flag, likewise


def create_set_layouts(device: Device) -> list[Any]:
    layouts = []
    for kinds in _SETS:
        stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
        bindings = [vk.VkDescriptorSetLayoutBinding(i, kind, 1, stage) for i, kind in enumerate(kinds)]
        info = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
        layouts.append(vk.vkCreateDescriptorSetLayout(device.handle, info, None))
    return layouts


class DescriptorSet:
    @driver_errors()
    def __init__(
        self, device: Device, layouts: Sequence[Any], number: int, buffers: Sequence[Buffer]
    ) -> None:
        self._device, self.number = device, number
        kinds = _SETS[number]
        sizes = [vk.VkDescriptorPoolSize(kind, kinds.count(kind)) for kind in set(kinds)]
        pool = vk.VkDescriptorPoolCreateInfo(maxSets=1, pPoolSizes=sizes)
        self._pool = vk.vkCreateDescriptorPool(device.handle, pool, None)
        info = vk.VkDescriptorSetAllocateInfo(descriptorPool=self._pool, pSetLayouts=[layouts[number]])
        self.handles = vk.vkAllocateDescriptorSets(device.handle, info)
        for binding, (kind, buffer) in enumerate(zip(kinds, buffers, strict=True)):
            write = vk.VkWriteDescriptorSet(
                dstSet=self.handles[0],
                dstBinding=binding,
                descriptorCount=1,
                descriptorType=kind,
                pBufferInfo=[vk.VkDescriptorBufferInfo(buffer.handle, 0, buffer.size)],
            )
            vk.vkUpdateDescriptorSets(device.handle, 1, [write], 0, ffi.NULL)

    def close(self) -> None:
        vk.vkDestroyDescriptorPool(self._device.handle, self._pool, None)


class Pipelines:
    """All pipelines share one layout."""

    @driver_errors()
    def __init__(self, device: Device) -> None:
        self._device, self._adapter = device.handle, device.adapter
        self.spilling: set[Shader] = set()  # of those compiled, where the driver reports it
        self._compiled: dict[Shader, Any] = {}
        self.set_layouts = create_set_layouts(device)
        push = vk.VkPushConstantRange(stageFlags=COMPUTE, size=PUSH_BYTES)
        layout = vk.VkPipelineLayoutCreateInfo(pSetLayouts=self.set_layouts, pPushConstantRanges=[push])
        self.layout = vk.vkCreatePipelineLayout(self._device, layout, None)

        self._cache_key = f"pipelines {device.capabilities.identity} {sources_digest()}"
        saved = read_cache(self._cache_key) or b""
        self._saved_size = len(saved)
        info = vk.VkPipelineCacheCreateInfo(initialDataSize=len(saved), pInitialData=ffi.from_buffer(saved))
        self._cache = vk.vkCreatePipelineCache(self._device, info, None)

    def __getitem__(self, shader: Shader) -> Any:
        return self._compiled[shader]

    def __len__(self) -> int:
        return len(self._compiled)

    def compile(self, shaders: Iterable[Shader]) -> None:
        if missing := set(shaders) - self._compiled.keys():
            threads = os.cpu_count() if quirks.compiles_in_parallel(self._adapter.driver) else 1
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(self._compile, missing))
            self._save()

    def close(self) -> None:
        for pipeline in self._compiled.values():
            vk.vkDestroyPipeline(self._device, pipeline, None)
        vk.vkDestroyPipelineCache(self._device, self._cache, None)
        vk.vkDestroyPipelineLayout(self._device, self.layout, None)
        for layout in self.set_layouts:
            vk.vkDestroyDescriptorSetLayout(self._device, layout, None)

    @driver_errors()
    def _compile(self, shader: Shader) -> None:
        constants = shader.constants_by_id()
        entries = [vk.VkSpecializationMapEntry(number, 4 * i, 4) for i, number in enumerate(constants)]
        values = ffi.new("uint32_t[]", list(constants.values()))
        specialisation = vk.VkSpecializationInfo(pMapEntries=entries, dataSize=4 * len(entries), pData=values)
        code = shader.code
        module = vk.vkCreateShaderModule(
            self._device, vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code), None
        )
        try:
            stage = vk.VkPipelineShaderStageCreateInfo(
                stage=COMPUTE, module=module, pName="main", pSpecializationInfo=specialisation
            )
            size = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(
                requiredSubgroupSize=shader.subgroup
            )
            if shader.subgroup:
                stage.flags = _FULL_SUBGROUPS
                if self._adapter.pins_subgroups:
                    link(stage, size)
            statistic = self._adapter.spill_statistic
            flags = _CAPTURE_STATISTICS if statistic else 0
            info = vk.VkComputePipelineCreateInfo(flags=flags, stage=stage, layout=self.layout)
            [pipeline] = vk.vkCreateComputePipelines(self._device, self._cache, 1, [info], None)
            self._compiled[shader] = pipeline
        finally:
            vk.vkDestroyShaderModule(self._device, module, None)
        if statistic and self._statistics(pipeline).get(statistic):
            self.spilling.add(shader)

    def _statistics(self, pipeline: Any) -> dict[str, int]:
        name = "vkGetPipelineExecutableStatisticsKHR"
        query = ffi.cast(f"PFN_{name}", lib.vkGetDeviceProcAddr(self._device, name.encode()))
        info = vk.VkPipelineExecutableInfoKHR(pipeline=pipeline)
        kind = vk.VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR
        found = query_list("VkPipelineExecutableStatisticKHR", kind, query, self._device, ffi.addressof(info))
        return {text(statistic.name): statistic.value.u64 for statistic in found}

    def _save(self) -> None:
        size = ffi.new("size_t*")
        lib.vkGetPipelineCacheData(self._device, self._cache, size, ffi.NULL)
        if size[0] > self._saved_size:
            data = ffi.new("char[]", size[0])
            if lib.vkGetPipelineCacheData(self._device, self._cache, size, data) == vk.VK_SUCCESS:
                write_cache(self._cache_key, ffi.buffer(data, size[0])[:])
                self._saved_size = size[0]
