"""What a device can do, as a plain record that tests can weaken."""

from dataclasses import dataclass, field, replace
from typing import Literal

DeviceKind = Literal["discrete", "integrated", "virtual", "software"]


@dataclass(frozen=True)
class Matrices:
    """Cooperative matrices of [m, k] times [k, n], in fp16 with fp32 sums."""

    m: int
    n: int
    k: int
    subgroup: int
    half_sums: bool  # also with fp16 sums
    bfloat16: bool  # also with bf16 inputs


@dataclass(frozen=True)
class Capabilities:
    name: str
    kind: DeviceKind
    driver: str
    identity: str  # changes with the device and the driver's build: the key for caches
    memory: int  # bytes in the largest device-local heap
    cores: int  # multiprocessors or compute units; a guess where the driver does not say
    subgroup: int  # the only size, or one that can be pinned, if it has shuffles; otherwise 0
    max_storage_range: int
    max_groups: int  # along the grid's x axis
    max_threads: int
    max_shared: int
    float16: bool  # native conversions that round to nearest even
    matrices: Matrices | None
    max_allocation: int = 1 << 30  # bytes in one buffer's memory
    cores_guessed: bool = False
    registers: int = 128  # of 32 bits, that an invocation can use before it spills to memory
    vendor: int = 0  # its PCI number
    bus: tuple[int, ...] = ()  # its place on the PCI bus, where the driver says
    layered: bool = False  # the driver translates to Direct3D, and so is slower than the GPU's own
    exact_sine: bool = False  # its own sin() is good enough for 16-bit results, at any angle
    uuid: str = field(default="", repr=False)  # of the card, in hex, by which CUDA knows it too

    def at_minimum(self) -> "Capabilities":
        """The least that the Vulkan specification allows."""
        return replace(
            self,
            max_storage_range=1 << 27,
            max_allocation=1 << 30,
            max_groups=65_535,
            max_threads=128,
            max_shared=16_384,
            subgroup=0,
            float16=False,
            matrices=None,
            exact_sine=False,
        )
