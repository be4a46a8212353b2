import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from vocoder.common.arrays import snr
from vocoder.diagnostics.kernel_cases import values, weight
from vocoder.errors import OutOfDeviceMemory
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.executors.vulkan.kernels import tiles, tiling
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input
from vocoder.graph.rules import fuse
from vocoder.mel.extract import speech_like_mel


@pytest.fixture
def model(define):
    definition = define("hifigan, block 2")
    graph, mel = fuse(definition.graph)[0], speech_like_mel(definition.architecture.recipe, 150)
    return graph, mel, ReferenceExecutor(definition.graph).run_clip(mel)


def test_an_unseen_length_compiles_nothing(gpu, model, on_gpu):
    graph, mel, _ = model
    with on_gpu(graph, gpu) as executor:
        compiled = len(gpu.pipelines)
        for frames in (1, 17, 150):
            executor.run_clip(mel[:, :frames])
        assert len(gpu.pipelines) == compiled


def test_the_probes_runs_take_in_the_shaders_of_shorter_and_longer_clips(gpu, on_gpu, monkeypatch):
    from vocoder.executors.vulkan.driver.commands import Commands
    from vocoder.executors.vulkan.inspection import run_each_way

    def by_length(layer, steps, *others):
        yield tiles.PlainTile(4, 2, 4 if steps < 10 else 8 if steps < 200 else 16)

    graph = Graph(layers.conv_transposed(graph_input(5), weight(5, 11, 7), stride=3, trim=1))
    features, dispatch, used = values(5, 47), Commands.dispatch, set()
    monkeypatch.setattr(tiling, "plain_tiles", by_length)
    with on_gpu(graph, gpu) as executor:
        monkeypatch.setattr(Commands, "dispatch", lambda *given: used.add(given[2]) or dispatch(*given))
        outputs = run_each_way(executor, features)
        assert used == set().union(*executor.shaders_by_length.values())
    assert len(outputs) == 3
    assert all(snr(ReferenceExecutor(graph).run_clip(features), output) > 120 for output in outputs)


def test_chunks_follow_the_largest_buffer(open_gpu, model, on_gpu):
    graph, mel, expected = model
    limit = 8 << 20
    with (
        closing(open_gpu(lambda device: replace(device, max_storage_range=limit))) as gpu,
        on_gpu(graph, gpu) as executor,
    ):
        assert executor.chunk_frames < 150
        assert snr(expected, executor.run_clip(mel)) > 90
        assert executor.workspace_for([]).arena.size <= limit


def test_context_that_exceeds_the_largest_buffer_is_an_error(open_gpu, model, on_gpu):
    graph, mel, _ = model
    small = open_gpu(lambda device: replace(device, max_storage_range=1 << 20))
    with (
        closing(small) as gpu,
        on_gpu(graph, gpu) as executor,
        pytest.raises(OutOfDeviceMemory, match="largest"),
    ):
        executor.run_clip(mel)


def test_a_slow_gpu_gets_many_short_submissions(gpu, model, monkeypatch, on_gpu):
    graph, mel, expected = model
    monkeypatch.setattr("vocoder.executors.vulkan.pace.FLOPS_PER_CORE", 1e7 / gpu.capabilities.cores)
    with on_gpu(graph, gpu) as executor:
        assert snr(expected, executor.run_clip(mel)) > 90
        recorded = executor.workspace_for([]).slots[0]._recorded.values()
        assert min(len(each.commands._submissions) for each in recorded) >= 10


def test_copies_that_are_shared_among_threads_arrive_whole(gpu, model, monkeypatch, on_gpu):
    graph, mel, expected = model
    monkeypatch.setattr("vocoder.executors.vulkan.workspace.COPY_BYTES", 1000)
    with on_gpu(graph, gpu) as executor:
        assert snr(expected, executor.run_clip(np.asfortranarray(mel))) > 90


def refuse_allocations(monkeypatch, above):
    from vocoder.executors.vulkan.driver.binding import vk

    def allocate(device, info, allocator, real=vk.vkAllocateMemory):
        if info.allocationSize > above:
            raise vk.VkErrorOutOfDeviceMemory
        return real(device, info, allocator)

    monkeypatch.setattr(vk, "vkAllocateMemory", allocate)


def test_a_failed_allocation_makes_chunks_smaller(gpu, model, monkeypatch, on_gpu):
    graph, mel, expected = model
    with on_gpu(graph, gpu) as executor:
        refuse_allocations(monkeypatch, above=70 * executor.program.frame_sizes.arena)
        assert snr(expected, executor.run_clip(mel)) > 90
        assert executor.chunk_frames <= 70


def test_chunks_grow_again_after_a_shortage(gpu, model, monkeypatch, on_gpu):
    graph, mel, expected = model
    monkeypatch.setattr("vocoder.executors.vulkan.executor.SHORTAGE_SECONDS", -1)
    with on_gpu(graph, gpu) as executor:
        full = executor.chunk_frames
        with monkeypatch.context() as patch:
            refuse_allocations(patch, above=70 * executor.program.frame_sizes.arena)
            executor.run_clip(mel)
        assert executor.chunk_frames < full
        assert snr(expected, executor.run_clip(mel)) > 90
        assert executor.chunk_frames == full


def test_no_memory_at_all_is_an_error_that_leaks_nothing(gpu, model, monkeypatch, on_gpu):
    graph, mel, _ = model
    before = gpu.device.allocated
    with on_gpu(graph, gpu) as executor:
        refuse_allocations(monkeypatch, above=0)
        with pytest.raises(OutOfDeviceMemory, match="no room"):
            executor.run_clip(mel)
    assert gpu.device.allocated == before


def test_an_interrupted_run_leaves_the_executor_usable(gpu, model, monkeypatch, on_gpu):
    def interrupt(fence):
        raise KeyboardInterrupt

    graph, mel, expected = model
    with on_gpu(graph, gpu) as executor:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("vocoder.executors.vulkan.driver.device.Fence.wait", interrupt)
            executor.run_clip(mel)
        assert snr(expected, executor.run_clip(mel)) > 90


def test_only_the_piece_that_overflows_is_reported(gpu, model, on_gpu):
    graph, mel, _ = model
    with on_gpu(graph, gpu) as executor:
        requests = [executor.whole(clip) for clip in (mel[:, :9], np.full_like(mel[:, :9], 3e38), mel[:, :8])]
        [failed] = executor.run(requests)
    assert np.shares_memory(failed.out, requests[1].out)


def test_portability_is_enabled_where_it_is_offered(vulkan_device, monkeypatch):
    """As on MoltenVK. The loader offers its half everywhere; the device's half is pretended."""
    from vocoder.executors.vulkan.driver.binding import ffi, vk
    from vocoder.executors.vulkan.driver.device import Device
    from vocoder.executors.vulkan.driver.instance import Instance

    seen = []

    def note(info):
        seen.extend(ffi.string(info.ppEnabledExtensionNames[i]) for i in range(info.enabledExtensionCount))

    def create_instance(info, allocator, real=vk.vkCreateInstance):
        note(info)
        seen.append(info.flags)
        return real(info, allocator)

    def create_device(adapter, info, allocator):
        note(info)
        raise InterruptedError

    monkeypatch.setattr(vk, "vkCreateInstance", create_instance)
    monkeypatch.setattr(vk, "vkCreateDevice", create_device)
    with closing(Instance()) as instance, pytest.raises(InterruptedError):
        adapter = instance.adapters()[0]
        adapter.extensions.add("VK_KHR_portability_subset")
        Device(adapter, adapter.capabilities.at_minimum())
    assert seen == [b"VK_KHR_portability_enumeration", 1, b"VK_KHR_portability_subset"]


def test_matrices_can_be_switched_off(vulkan_device, monkeypatch):
    from vocoder.runtime.devices import list_devices

    monkeypatch.setenv("VOCODER_NO_MATRICES", "1")
    assert not any(device.matrices for device in list_devices())


def test_the_validation_layer_is_watching(vulkan_device, lacking):
    """Otherwise its silence in the other tests would mean nothing."""
    leak = "from vocoder.runtime.devices import open_gpu; gpu = open_gpu('vulkan'); gpu.device.close()"
    output = subprocess.run([sys.executable, "-c", leak], capture_output=True, text=True, check=True).stdout
    if "Validation Error" not in output:
        lacking("the validation layer is not active")
    assert "VkPipelineCache" in output
