"""The one import of the `vulkan` package, and the translation of its errors.

The package copies a struct that is nested by value or passed in a list, and then frees what that struct
points to. So every struct is held in a variable until the call that reads it has returned.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vocoder.errors import DeviceError, OutOfDeviceMemory

try:
    import vulkan
except OSError:
    raise DeviceError("no Vulkan loader is installed") from None

vk: Any = vulkan
ffi: Any = vulkan.ffi
lib: Any = vulkan.lib  # unwrapped: a tenth of the cost per call, for recording and submitting


def version(major: int, minor: int) -> int:
    return major << 22 | minor << 12


def check(result: int) -> None:
    """For calls through `lib`, which are spared the cost of entering `driver_errors` each time."""
    if result != vk.VK_SUCCESS:
        with driver_errors():
            raise vk.exception_codes.get(result, vk.VkError)


@contextmanager
def driver_errors() -> Iterator[None]:
    try:
        yield
    except (vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory):
        raise OutOfDeviceMemory("the GPU is out of memory") from None
    except vk.VkErrorIncompatibleDriver:
        raise DeviceError("no Vulkan driver is installed") from None
    except (vk.VkError, vk.VkException) as error:
        raise DeviceError(f"the Vulkan driver failed with {type(error).__name__}") from None


def link(head: Any, *structs: Any) -> Any:
    """Links structs through pNext. The caller keeps them alive."""
    for struct in structs:
        struct.pNext, head.pNext = head.pNext, ffi.addressof(struct)
    return head


# VK_KHR_shader_bfloat16 is newer than the package. This is its structure type, and its component type too.
BFLOAT16 = 1000141000


def bfloat16_features(enabled: bool = False) -> Any:
    """Borrows a struct of the same layout: its three flags stand for the type, dot products and matrices."""
    return vk.VkPhysicalDeviceMultiviewFeatures(BFLOAT16, None, enabled, False, enabled)


def text(characters: Any) -> str:
    return str(ffi.string(characters).decode(errors="replace"))
