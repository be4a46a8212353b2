"""What other systems' loaders and drivers do differently, pretended on this one."""

import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from vocoder.diagnostics.kernel_checks import Variant, check_kernel
from vocoder.errors import DeviceError
from vocoder.executors.vulkan import pace, quirks
from vocoder.executors.vulkan.driver import loader


@pytest.mark.parametrize(
    ("platform", "variable", "name"),
    [
        ("darwin", "HOMEBREW_PREFIX", "lib/libvulkan.1.dylib"),
        ("darwin", "VULKAN_SDK", "lib/libvulkan.1.dylib"),
        ("win32", "CONDA_PREFIX", "Library/bin/vulkan-1.dll"),
    ],
)
def test_where_a_loader_is_sought(tmp_path, monkeypatch, platform, variable, name):
    monkeypatch.setenv(variable, str(tmp_path))
    assert tmp_path / name not in loader.candidates(platform)
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).touch()
    assert tmp_path / name in loader.candidates(platform)


NO_BARE_NAMES = """
import sys, vulkan

class Blind:
    def dlopen(self, name):
        return vulkan.ffi.dlopen(name if "/" in name else "/absent/" + name)

    def __getattr__(self, name):
        return getattr(vulkan.ffi, name)

sys.modules["vulkan._vulkancache"].ffi = Blind()
del sys.modules["vulkan"], sys.modules["vulkan._vulkan"]

from vocoder.runtime.devices import list_devices
print(*(device.name for device in list_devices()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_loader_outside_the_systems_search_is_opened(vulkan_device, tmp_path):
    mapped = next(word for word in Path("/proc/self/maps").read_text().split() if "/libvulkan.so" in word)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libvulkan.so.1").symlink_to(mapped)
    variables = os.environ | {"VULKAN_SDK": str(tmp_path)}
    listed = subprocess.check_output([sys.executable, "-c", NO_BARE_NAMES], env=variables, text=True)
    assert vulkan_device.name in listed


def test_a_result_code_that_the_binding_does_not_know(vulkan_device):
    from vocoder.executors.vulkan.driver.binding import check

    with pytest.raises(DeviceError, match="code -1000999000"):
        check(-1000999000)


def test_a_device_with_no_memory_of_its_own_and_none_that_is_coherent(vulkan_device, monkeypatch, case_named):
    from vocoder.executors.vulkan.driver import device
    from vocoder.runtime.devices import open_gpu

    def shared(handle, real=device.vk.vkGetPhysicalDeviceMemoryProperties):
        memory = real(handle)
        for part in memory.memoryHeaps:
            part.flags = 0
        for part in memory.memoryTypes:
            part.propertyFlags &= ~device._LOCAL
        return memory

    def incoherent(buffer, *arguments, real=device.Buffer._allocate):
        memory, flags = real(buffer, *arguments)
        return memory, flags & ~device._COHERENT

    monkeypatch.setattr(device.vk, "vkGetPhysicalDeviceMemoryProperties", shared)
    monkeypatch.setattr(device.Buffer, "_allocate", incoherent)
    with closing(open_gpu("vulkan")) as gpu:
        assert gpu.capabilities.memory >= vulkan_device.memory
        assert check_kernel(case_named("snake"), Variant("fp32"), gpu).passed


def test_an_old_moltenvk_is_refused_with_the_fix():
    assert "brew upgrade" in quirks.refusal(quirks.MOLTEN_VK, 10211)
    assert quirks.refusal(quirks.MOLTEN_VK, 10300) is None


@pytest.mark.parametrize("speed", [2e10, 5e12])
def test_submissions_follow_the_measured_speed(large_gpu, empty_cache, monkeypatch, speed):
    clock, started = [0.0], []

    def start(graph, flops):
        def run_clip(features):
            clock[0] += features.shape[1] * sum(node.frame_flops for node in graph.nodes) / speed

        started.append(graph)
        return SimpleNamespace(run_clip=run_clip, close=lambda: None)

    real = pace.timeit.repeat
    monkeypatch.setattr(
        pace.timeit, "repeat", lambda run, **counts: real(run, timer=lambda: clock[0], **counts)
    )
    for device in [replace(large_gpu, cores_guessed=True)] * 2:
        assert np.isclose(pace.submission_flops(device, False, start), speed * pace.SUBMISSION_SECONDS)
    assert pace.submission_flops(large_gpu, False, start) == pace.estimated_flops(large_gpu, False)
    assert len(started) == 1
