"""Tests the CPU kernels on ARM, under qemu.

It runs after tools/check.py, with that script's Python. ARM's environment goes into .hosts.
"""

import asyncio
import shutil

from check import install_from_conda_forge, install_from_debian, run
from check_hosts import HOSTS, UV

TESTS = ("-m", "pytest", "-q", "tests/executors/cpu/test_kernels.py")
ARM = HOSTS / "aarch64"


def test_on_arm() -> None:
    if not shutil.which("qemu-aarch64"):
        install_from_debian("qemu-user")
    if not ARM.exists():
        packages = ["python 3.11.*", "sysroot_linux-aarch64 2.28.*"]
        asyncio.run(install_from_conda_forge(packages, ARM, "linux-aarch64"))
    wheels = ["--python-platform", "aarch64-manylinux_2_28", "--python-version", "3.11", "--compile-bytecode"]
    wanted = ["--requirement", "pyproject.toml", "pytest", "hypothesis", "safetensors"]
    run(*UV, "pip", "install", "--quiet", "--target", ARM / "lib/python3.11/site-packages", *wheels, *wanted)
    fewer = ["--hypothesis-profile", "emulated", "-k", "not 150 and not overflow"]  # floats are slow in qemu
    qemu = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", ARM / "aarch64-conda-linux-gnu/sysroot"]
    run(
        *qemu,
        ARM / "bin/python",
        *TESTS,
        *fewer,
        OPENBLAS_CORETYPE="ARMV8",
        OPENBLAS_NUM_THREADS="1",
    )


if __name__ == "__main__":
    test_on_arm()
