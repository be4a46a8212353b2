"""GPUs that are not there. Mesa's drm-shims fake the kernel's side, so its real drivers compile for them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from gpus.debian import HOME, LIBRARIES, apt, command_in, unpack


class Fake(NamedTuple):
    driver: str
    shim: str
    variables: dict[str, str]
    fragment_copies: int = 1  # of each value of a weight fragment, which only a real device can be asked


def _amd(chip: str, fragment_copies: int = 1) -> Fake:
    return Fake("radeon", "amdgpu", {"AMDGPU_GPU_ID": chip}, fragment_copies)


def _intel(platform: str) -> Fake:
    return Fake("intel", "intel", {"INTEL_STUB_GPU_PLATFORM": platform})


FAKES = {
    "rdna2": _amd("navi21"),
    "rdna3": _amd("navi31", fragment_copies=2),
    "rdna4": _amd("gfx1201"),
    "iris-xe": _intel("tgl"),
    "lunar-lake": _intel("lnl"),
    "arc-b580": _intel("bmg"),
    "m1": Fake("asahi", "asahi", {}),
}
INTEL_SHIM = HOME / "libintel_noop_drm_shim.so"


def mesa() -> Path:
    packages = [
        "mesa-vulkan-drivers",
        "mesa-drm-shim",
        "libvulkan1",
        "vulkan-validationlayers",
        "spirv-cross",
    ]
    return unpack("mesa", "sid", *packages)


def python_on(name: str, scratch: Path) -> tuple[list[str | Path], dict[str, str]]:
    """The command and environment of a Python that sees only this device, under the validation layer."""
    fake, root = FAKES[name], mesa()
    shim = _intel_shim() if fake.shim == "intel" else root / LIBRARIES / f"lib{fake.shim}_noop_drm_shim.so"
    driver = {"library_path": str(root / LIBRARIES / f"libvulkan_{fake.driver}.so"), "api_version": "1.4.0"}
    manifest = scratch / f"{name}.json"
    manifest.write_text(json.dumps({"file_format_version": "1.0.1", "ICD": driver}))
    variables = {
        "VK_DRIVER_FILES": str(manifest),
        "VK_LAYER_PATH": str(root / "usr/share/vulkan/explicit_layer.d"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LOADER_LAYERS_DISABLE": "~implicit~",
        "XDG_CACHE_HOME": str(scratch / name),
        "MESA_SHADER_CACHE_DISABLE": "true",
    }
    return command_in(root, sys.executable, "--preload", shim), os.environ | variables | fake.variables


_SHIM_SOURCES = """
    intel/tools/intel_noop_drm_shim intel/dev/intel_device_info intel/dev/i915/intel_device_info
    drm-shim/device drm-shim/drm_shim c11/impl/threads_posix c11/impl/time
    util/anon_file util/futex util/hash_table util/os_misc util/ralloc util/set util/simple_mtx
    util/u_call_once util/u_debug util/vma
"""
_SHIM_FEATURES = """
    PTHREAD STRUCT_TIMESPEC ENDIAN_H LINUX_FUTEX_H MEMFD_CREATE SECURE_GETENV FUNC_ATTRIBUTE_VISIBILITY
    FUNC_ATTRIBUTE_PACKED __BUILTIN_FFS __BUILTIN_FFSLL __BUILTIN_POPCOUNT __BUILTIN_CLZ __BUILTIN_CLZLL
"""
# Mesa's logging and its reader of device files, which the shim links to and has no use for.
_SHIM_UNUSED = """
unsigned long intel_debug[8];
void mesa_log() {}
void process_intel_debug_variable() {}
int intel_device_info_from_json() { return 0; }
"""


def _intel_shim() -> Path:
    """Debian does not package Intel's shim, so it is built from the few files of Mesa that it needs."""
    if INTEL_SHIM.exists():
        return INTEL_SHIM
    tools = unpack(
        "shim-tools", "trixie", "libdrm-dev", "python3-mako", "python3-markupsafe", dependencies=False
    )
    work = HOME / "shim-source"
    apt("trixie", work, "source", "--download-only", "mesa")

    def run(*command: str | Path) -> None:
        variables = {"PYTHONPATH": str(tools / "usr/lib/python3/dist-packages")}
        subprocess.run(command, cwd=work, env=os.environ | variables, check=True)

    folders = ("include", "src/c11", "src/compiler", "src/drm-shim", "src/intel", "src/util")
    archive = next(work.glob("mesa_*.orig.tar.xz"))
    run("tar", "-xf", archive, "--strip-components=1", "--wildcards", *(f"*/{folder}" for folder in folders))
    dev = work / "src/intel/dev"
    run(
        sys.executable,
        dev / "gen_wa_helpers.py",
        dev / "mesa_defs.json",
        dev / "intel_wa.h",
        dev / "intel_wa.c",
    )
    run(sys.executable, dev / "intel_device_info_gen_h.py", dev / "intel_device_info_gen.h")
    (work / "unused.c").write_text(_SHIM_UNUSED)
    includes = ("include", "src", "src/intel", dev, tools / "usr/include", tools / "usr/include/libdrm")
    run(
        *("gcc", "-w", "-shared", "-fPIC", "-fvisibility=hidden", "-o", "shim.so"),
        *("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"),
        *("-D_GNU_SOURCE", "-DNDEBUG", "-DUSE_GCC_ATOMIC_BUILTINS"),
        *(f"-DHAVE_{feature}" for feature in _SHIM_FEATURES.split()),
        *(f"-I{folder}" for folder in includes),
        *(f"src/{source}.c" for source in _SHIM_SOURCES.split()),
        *("unused.c", dev / "intel_wa.c", "-ldl", "-lm"),
    )
    (work / "shim.so").rename(INTEL_SHIM)
    shutil.rmtree(work)
    return INTEL_SHIM
