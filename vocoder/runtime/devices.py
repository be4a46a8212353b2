"""What `auto`, `cpu`, `vulkan` and `vulkan:N` mean on this machine."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from vocoder.errors import DeviceError, VocoderError
from vocoder.executors.vulkan.capabilities import Capabilities

if TYPE_CHECKING:
    from vocoder.executors.vulkan.gpu import Gpu

_PREFERENCE = ("discrete", "integrated", "virtual", "software")


def device_request(device: str | None) -> str:
    """The checked name of a device. None stands for VOCODER_DEVICE, or else `auto`."""
    name = device or os.environ.get("VOCODER_DEVICE") or "auto"
    if not re.fullmatch(r"auto|cpu|vulkan(:[0-9]{1,3})?", name):
        origin = "" if device else " (from VOCODER_DEVICE)"
        raise VocoderError(f"{name!r}{origin} is not a device. Use auto, cpu, vulkan or vulkan:N.")
    return name


def choose(request: str, devices: Sequence[Capabilities]) -> int:
    """The index of the Vulkan device for any request but `cpu`."""
    if number := request.partition(":")[2]:
        if int(number) >= len(devices):
            raise DeviceError(f"there is no Vulkan device {number}")
        return int(number)
    if not devices:
        raise DeviceError("no Vulkan device was found")
    best = min(range(len(devices)), key=lambda i: (_PREFERENCE.index(devices[i].kind), -devices[i].memory))
    if request == "auto" and devices[best].kind == "software":
        raise DeviceError("the only Vulkan driver is a software one, which is slower than NumPy")
    return best


def list_devices() -> list[Capabilities]:
    """Raises DeviceError where Vulkan itself is missing."""
    from vocoder.executors.vulkan import gpu

    return gpu.list_devices()


def open_gpu(request: str) -> "Gpu":
    from vocoder.executors.vulkan.gpu import Gpu

    def pick(devices: Sequence[Capabilities]) -> tuple[int, Capabilities]:
        index = choose(request, devices)
        return index, devices[index]

    return Gpu(pick)
