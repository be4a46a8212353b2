"""The connection to the Vulkan loader."""

from vocoder.executors.vulkan.driver.adapter import Adapter
from vocoder.executors.vulkan.driver.binding import driver_errors, version, vk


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
        return [
            Adapter(self.handle, handle)
            for handle in handles
            if vk.vkGetPhysicalDeviceProperties(handle).apiVersion >= version(1, 1)
        ]

    def close(self) -> None:
        vk.vkDestroyInstance(self.handle, None)
