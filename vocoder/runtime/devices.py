"""What `auto`, `cpu`, `vulkan` and `vulkan:N` mean on this machine."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from vocoder.errors import DeviceError, VocoderError
from vocoder.executors.vulkan.capabilities import Capabilities
from vocoder.executors.vulkan.quirks import NVIDIA_VENDOR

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
    allowed = visible(devices) if request == "auto" else range(len(devices))
    best = min(allowed, key=lambda index: _rank(devices[index]), default=None)
    if best is None or (request == "auto" and devices[best].kind == "software"):
        if len(allowed) < len(devices):
            raise DeviceError("CUDA_VISIBLE_DEVICES hides every GPU")
        raise DeviceError(
            "the only Vulkan driver is a software one, which is slower than the CPU's own kernels"
        )
    return best


def must_beat_cpu(device: Capabilities) -> bool:
    """Whether `auto` takes this GPU only for a model that it decodes faster than the CPU does."""
    return device.kind in ("integrated", "virtual")


def _rank(device: Capabilities) -> tuple[int, bool, int]:
    return _PREFERENCE.index(device.kind), device.layered, -device.memory


def visible(devices: Sequence[Capabilities]) -> Sequence[int]:
    """All but the NVIDIA GPUs that CUDA_VISIBLE_DEVICES leaves out, with the others in its order.

    Its numbers are taken to follow the PCI bus, as nvidia-smi's do. As in CUDA, a wrong entry ends the list.
    """
    if (entries := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return range(len(devices))
    nvidia = [index for index, device in enumerate(devices) if device.vendor == NVIDIA_VENDOR]
    native = [index for index in nvidia if not devices[index].layered]  # Dozen lists a card a second time
    cards = sorted(native or nvidia, key=lambda index: devices[index].bus)
    shown: list[int] = []
    for entry in map(str.strip, entries.split(",")):
        if uuid := re.fullmatch(r"(?:GPU|MIG)-([0-9a-fA-F][0-9a-fA-F-]*)", entry):
            named = [i for i in cards if devices[i].uuid.startswith(uuid[1].replace("-", "").lower())]
        else:
            named = [index for number, index in enumerate(cards) if entry == str(number)]
        if len(named) != 1 or named[0] in shown:
            break
        shown += named
    return [*shown, *(index for index in range(len(devices)) if index not in nvidia)]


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
