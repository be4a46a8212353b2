"""Finds a Vulkan loader that the system's own search misses, as it does most of them on macOS."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_ADVICE = {
    "darwin": "`brew install vulkan-loader molten-vk` adds one",
    "win32": "it comes with the GPU's driver",
}


def missing() -> str:
    advice = _ADVICE.get(sys.platform, "its package is libvulkan1 or vulkan-loader")
    return f"no Vulkan loader is installed ({advice})"


def candidates(platform: str = sys.platform) -> list[Path]:
    """The loaders of the Vulkan SDK, of conda and of macOS's package managers, in that order."""
    roots = [os.environ.get("VULKAN_SDK"), sys.prefix, os.environ.get("CONDA_PREFIX")]
    if platform == "win32":
        names = ["Library/bin/vulkan-1.dll", "Bin/vulkan-1.dll", "runtime/x64/vulkan-1.dll"]
    elif platform == "darwin":
        roots += [os.environ.get("HOMEBREW_PREFIX"), "/opt/homebrew", "/usr/local", "/opt/local"]
        names = ["lib/libvulkan.1.dylib"]
    else:
        names = ["lib/libvulkan.so.1"]
    paths = (Path(root, name) for root in roots if root for name in names)
    return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (Path raises in a locked folder)


class _Redirected:
    """Stands in for the package's `ffi`, and opens one file whatever name it is given."""

    def __init__(self, ffi: Any, path: Path) -> None:
        self._ffi, self._path = ffi, path

    def dlopen(self, name: str) -> Any:
        return self._ffi.dlopen(str(self._path))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ffi, name)


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Makes a second import of the `vulkan` package open this loader.

    The package tries three bare names and takes no path. Its failed import leaves its `ffi` behind.
    """
    declarations: Any = sys.modules.get("vulkan._vulkancache")
    if declarations is None:
        raise OSError("the vulkan package cannot be given a loader")
    ffi, declarations.ffi = declarations.ffi, _Redirected(declarations.ffi, path)
    try:
        yield
    finally:
        for name in ("vulkan", "vulkan._vulkan", "vulkan._vulkancache"):
            if module := sys.modules.get(name):
                vars(module)["ffi"] = ffi
