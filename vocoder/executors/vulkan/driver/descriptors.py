"""Binds buffers to the slots that shaders/kernel.glsl and shaders/host.glsl declare."""

from collections.abc import Sequence
from typing import Any

from vocoder.executors.vulkan.driver.binding import driver_errors, ffi, vk
from vocoder.executors.vulkan.driver.device import Buffer, Device

_STORAGE, _UNIFORM = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
WORKSPACE_SET, WEIGHTS_SET = 0, 1
# Arena, piece table, inputs and outputs; then weights. A device need not bind more storage buffers.
_SETS = ((_STORAGE, _UNIFORM, _STORAGE, _STORAGE), (_STORAGE,))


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
