"""Drivers that deliver less than they advertise, or more. Each entry gives its source."""

# VkDriverId
AMD_PROPRIETARY, AMD_OPEN_SOURCE, RADV = 1, 2, 3
NVIDIA_PROPRIETARY, NVK = 4, 24
INTEL_WINDOWS, INTEL_MESA = 5, 6
QUALCOMM, TURNIP = 8, 18
MOLTEN_VK, HONEYKRISP = 14, 26
DOZEN = 23
AMD_VENDOR, NVIDIA_VENDOR = 0x1002, 0x10DE

# The statistic by which each driver reports the memory that a shader spills to. Read from Mesa 26.2.
SPILL_STATISTICS = {
    RADV: "Scratch size",
    INTEL_MESA: "Scratch Memory Size",
    HONEYKRISP: "Scratch",
    NVK: "SLM Size",
}

# Defaults for a driver's own variables. Metal's fast math, which MoltenVK turns on, may reorder the sums that
# reduce a sine's angle, and assumes that nothing is infinite.
ENVIRONMENT = {"darwin": {"MVK_CONFIG_FAST_MATH_ENABLED": "0"}}


def registers(vendor: int) -> int:
    """Vulkan does not say. Mesa's compilers spill beyond 128 on Intel and Apple, so others get that too."""
    return 256 if vendor in (AMD_VENDOR, NVIDIA_VENDOR) else 128


def fakes_matrices(driver: int, min_subgroup: int, accelerated_mixed_dot: bool) -> bool:
    """Whether this driver's cooperative matrices are emulated, slower than plain code, or unsafe."""
    if driver in (AMD_PROPRIETARY, AMD_OPEN_SOURCE):
        # ggml: these list matrices on every GPU, but only RDNA3 and later have them. Those are also
        # the first with subgroups of 32 and a fast mixed-sign dot product.
        return not (min_subgroup == 32 and accelerated_mixed_dot)
    if driver in (INTEL_WINDOWS, INTEL_MESA):
        # ggml: a loss before Xe2, the first generation whose smallest subgroup is 16.
        return min_subgroup < 16
    # ncnn: Adreno's matrices need workarounds, and Turnip crashes on the full subgroups that they require.
    return driver in (QUALCOMM, TURNIP)


def has_exact_sine(driver: int) -> bool:
    """Vulkan promises sin() only to 2^-11 and only up to pi."""
    # Measured on an H100: the kernel tests' snakes pass with it, large angles included.
    return driver == NVIDIA_PROPRIETARY


def breaks_shuffles(driver: int, vendor: int) -> bool:
    # ggml: wrong results on Macs with AMD GPUs.
    return driver == MOLTEN_VK and vendor == AMD_VENDOR


def compiles_in_parallel(driver: int) -> bool:
    # MVKShaderModule.mm: variants of one module are added to a shared map without a lock.
    return driver != MOLTEN_VK


def refusal(driver: int, driver_version: int) -> str | None:
    """Why this driver cannot run our shaders, if it cannot."""
    # Before 1.3.0, which it numbers 10300, MoltenVK ignores the constants that size our arrays.
    if driver == MOLTEN_VK and driver_version < 10300:
        return "its MoltenVK is older than 1.3.0. Update it, for example with `brew upgrade molten-vk`"
    return None
