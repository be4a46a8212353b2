"""The one import of the `vulkan` package, and the translation of its errors.

The package copies a struct that is nested by value or passed in a list, and then frees what that struct
points to. So every struct is held in a variable until the call that reads it has returned.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from vocoder.errors import DeviceError, OutOfDeviceMemory
from vocoder.executors.vulkan.driver import loader


def _import() -> Any:
    for path in (None, *loader.candidates()):
        with suppress(OSError), loader.opening(path) if path else nullcontext():
            import vulkan

            return vulkan
    raise DeviceError(loader.missing())


vk: Any = _import()
ffi: Any = vk.ffi
lib: Any = vk.lib  # unwrapped: a tenth of the cost per call, for recording and submitting


def version(major: int, minor: int) -> int:
    return major << 22 | minor << 12


def check(result: int) -> None:
    """For calls through `lib`, which are spared the cost of entering `driver_errors` each time."""
    if result != vk.VK_SUCCESS:
        with driver_errors():
            raise vk.exception_codes[result]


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
    except KeyError as error:
        if type(error.args[0]) is not int:
            raise
        # The package has looked up a result code that is newer than itself.
        raise DeviceError(f"the Vulkan driver failed with code {error.args[0]}") from None


def query_list(struct: str, structure_type: int, query: Any, *arguments: Any) -> Any:
    """Calls one of Vulkan's list queries twice: for the count, and then for the structs."""
    count = ffi.new("uint32_t*")
    check(query(*arguments, count, ffi.NULL))
    found = ffi.new(f"{struct}[]", [{"sType": structure_type}] * count[0])
    check(query(*arguments, count, found))
    return found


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
