"""Sets up a Linux machine that has only Python, then runs the linters and the tests.

Everything goes into .venv and .vulkan. With CI set, it also runs the slow tests, and installs Debian's
Vulkan driver with apt.
"""

import asyncio
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV, VULKAN = ROOT / ".venv", ROOT / ".vulkan"
# This lavapipe has cooperative matrices. Debian's is older, and stands in for a GPU without them.
CONDA_PACKAGES = [
    "mesa-lavapipe >=26.2",
    "libvulkan-loader",
    "vulkan-validation-layers",
    "glslang",
    "spirv-tools",
]
INSTALLED = "--installed"  # marks the second start, inside .venv
DRIVERS = "share/vulkan/icd.d"


def run(*command: str | Path, **variables: str) -> None:
    if status := subprocess.run(command, cwd=ROOT, env=os.environ | variables, check=False).returncode:
        sys.exit(status)


def lavapipe(prefix: Path) -> Path | None:
    return next((prefix / DRIVERS).glob("lvp_icd*.json"), None)


async def install_from_conda_forge(packages: list[str], prefix: Path, platform: str | None = None) -> None:
    import rattler

    system, platforms = rattler.VirtualPackage.detect(), platform and [platform, "noarch"]
    records = await rattler.solve(["conda-forge"], packages, platforms=platforms, virtual_packages=system)
    await rattler.install(records, prefix, show_progress=False)


def install_from_debian(*arguments: str) -> None:
    apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
    run(*apt, "update", "-qq")
    run(*apt, "install", "-qq", "--yes", *arguments)


def run_tests(driver: Path, *selection: str, python: str | Path = sys.executable) -> None:
    variables = {
        "PATH": os.pathsep.join([str(VENV / "bin"), str(VULKAN / "bin"), os.environ["PATH"]]),
        "LD_LIBRARY_PATH": str(VULKAN / "lib"),
        "VK_DRIVER_FILES": str(driver),
        "VK_LAYER_PATH": str(VULKAN / "share/vulkan/explicit_layer.d"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
        "OPENBLAS_NUM_THREADS": "1",  # each core already has a test process
        "MESA_SHADER_CACHE_DIR": str(VULKAN / "shader-cache"),
    }
    command = [python, "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "4", *selection]
    run(*command, **variables)


def main() -> None:
    if INSTALLED not in sys.argv:
        if not VENV.exists():
            venv.create(VENV, with_pip=True)
        run(VENV / "bin/python", "-m", "pip", "install", "--quiet", "--editable", ".[dev]")
        run(VENV / "bin/python", __file__, INSTALLED)
        return

    if not lavapipe(VULKAN):
        asyncio.run(install_from_conda_forge(CONDA_PACKAGES, VULKAN))
    for tool, *arguments in (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]):
        run(VENV / "bin" / tool, *arguments)
    if not os.environ.get("CI"):
        run_tests(lavapipe(VULKAN), "-m", "not slow")
        return
    run_tests(lavapipe(VULKAN))
    if not lavapipe(Path("/usr")):
        install_from_debian("mesa-vulkan-drivers")
    run_tests(lavapipe(Path("/usr")), "tests/executors/vulkan/test_kernels.py::test_every_kernel_and_type")


if __name__ == "__main__":
    main()
