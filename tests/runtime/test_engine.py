"""What happens when a driver, a precision or the cache fails."""

import os
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest

from vocoder import Vocoder, VocoderError, VocoderWarning
from vocoder.common.arrays import snr
from vocoder.errors import DeviceError, OutOfDeviceMemory
from vocoder.mel.extract import speech_like_mel
from vocoder.runtime import devices, race


@pytest.fixture(scope="module")
def folder(small_bigvgan):
    return small_bigvgan()


def on_cpu(folder, frames=60):
    with Vocoder.load(folder, device="cpu") as model:
        mel = speech_like_mel(model.recipe, frames)
        return mel, model.decode(mel)


@pytest.fixture
def as_real_gpu(vulkan_device, empty_cache, monkeypatch):
    """Lets `auto` take a software driver."""
    monkeypatch.setattr(devices, "choose", lambda request, found, real=devices.choose: real("vulkan", found))


def test_a_wrong_fp16_kernel_is_rejected_for_a_wider_type(folder, as_real_gpu, break_snake):
    mel, expected = on_cpu(folder)
    break_snake("fp16")
    with Vocoder.load(folder) as model:
        assert model.device.startswith("vulkan") and model.precision in ("split", "fp32")
        assert "fp16 reached" in model.notes[0]
        assert snr(expected, model.decode(mel)) > 70


def test_a_gpu_that_is_always_wrong_is_left_for_the_cpu(folder, as_real_gpu, break_snake):
    mel, expected = on_cpu(folder)
    break_snake("fp16", "split", "fp32")
    with (
        pytest.warns(VocoderWarning, match="results are wrong.*CPU takes over"),
        Vocoder.load(folder) as model,
    ):
        assert model.device.startswith("cpu")
        assert np.array_equal(model.decode(mel), expected)
    for options in ({"device": "vulkan"}, {"device": "vulkan", "precision": "fp32"}):
        with pytest.raises(VocoderError, match="results are wrong"):
            Vocoder.load(folder, **options)


def test_an_explicit_precision_that_is_too_coarse_says_so(folder, as_real_gpu, break_snake):
    break_snake("fp16")
    with pytest.warns(VocoderWarning, match="fp16 reaches only"):
        Vocoder.load(folder, precision="fp16").close()


def amplify(tensors):
    """The same function, but its first layer's output is past fp16's range."""
    tensors["conv_pre.weight"] *= 2**17
    tensors["conv_pre.bias"] *= 2**17
    tensors["ups.0.0.weight"] /= 2**17


def test_a_model_that_overflows_fp16_still_decodes_right(small_bigvgan, as_real_gpu):
    folder = small_bigvgan(edit=amplify)
    mel, expected = on_cpu(folder)
    with Vocoder.load(folder) as model:
        assert "fp16 reached" in model.notes[0]
        assert snr(expected, model.decode(mel)) > (70 if model.precision == "fp32" else 49)


@pytest.mark.parametrize("final_tanh", [True, False])
def test_a_chunk_that_overflows_is_redone_in_fp32(small_bigvgan, as_real_gpu, final_tanh):
    folder = small_bigvgan(use_tanh_at_final=final_tanh)
    mel, _ = on_cpu(folder)
    mel[:, 30] = 2e7
    with Vocoder.load(folder, device="cpu") as model:
        expected = model.decode(mel, mel_scale="as-is")
    with Vocoder.load(folder) as model, pytest.warns(VocoderWarning, match="redone in fp32"):
        assert model.precision == "fp16"
        assert snr(expected, model.decode(mel, mel_scale="as-is")) > 40
    with Vocoder.load(folder, precision="fp16") as model, pytest.raises(VocoderError, match="overflows fp16"):
        model.decode(mel, mel_scale="as-is")


def test_output_that_overflows_fp32_is_an_error(small_bigvgan):
    folder = small_bigvgan(edit=amplify)
    with Vocoder.load(folder, device="cpu") as model, pytest.raises(VocoderError, match="even fp32"):
        model.decode(np.full((80, 9), 3e38, np.float32), mel_scale="as-is")


class FailingLibrary:
    def __init__(self, real, result):
        self.real, self.result = real, result

    def __getattr__(self, name):
        return (lambda *arguments: self.result) if name == "vkWaitForFences" else getattr(self.real, name)


@pytest.mark.parametrize(
    ("result", "cause"), [("VK_ERROR_DEVICE_LOST", "DeviceLost"), ("VK_TIMEOUT", "did not answer")]
)
def test_a_lost_or_hung_gpu(folder, as_real_gpu, monkeypatch, result, cause):
    from vocoder.executors.vulkan.driver import device

    mel, expected = on_cpu(folder)
    with Vocoder.load(folder) as automatic, Vocoder.load(folder, device="vulkan") as explicit:
        monkeypatch.setattr(device, "lib", FailingLibrary(device.lib, getattr(device.vk, result)))
        with pytest.warns(VocoderWarning, match=f"{cause}.*CPU takes over"):
            assert np.array_equal(automatic.decode(mel), expected)
        assert automatic.device.startswith("cpu")
        with pytest.raises(VocoderError, match=cause):
            explicit.decode(mel)


@pytest.mark.matrices
@pytest.mark.parametrize("failing", ["__init__", "run"])
def test_a_failing_matrix_path_falls_back_to_the_plain_one(folder, as_real_gpu, monkeypatch, failing):
    from vocoder.executors.vulkan.executor import VulkanExecutor

    real = getattr(VulkanExecutor, failing)

    def fail_on_matrices(executor, *arguments, **options):
        if (arguments[1] if failing == "__init__" else executor.gpu).capabilities.matrices:
            raise DeviceError("the compiler gave up")
        return real(executor, *arguments, **options)

    mel, expected = on_cpu(folder)
    monkeypatch.setattr(VulkanExecutor, failing, fail_on_matrices)
    with pytest.warns(VocoderWarning, match="gave up.*without its matrix"), Vocoder.load(folder) as model:
        assert snr(expected, model.decode(mel)) > 40
        assert model.device.startswith("vulkan") and "gave up" in model.notes[0]
    with pytest.raises(VocoderError, match="gave up"), Vocoder.load(folder, precision="split") as model:
        model.decode(mel)


def test_a_model_on_a_named_device_outlives_a_lack_of_memory(folder, vulkan_device, monkeypatch):
    def refuse(*arguments):
        raise OutOfDeviceMemory("no room")

    mel, expected = on_cpu(folder)
    with Vocoder.load(folder, device="vulkan") as model:
        with monkeypatch.context() as patch, pytest.raises(VocoderError, match="no room"):
            patch.setattr(model.engine.executor, "workspace_for", refuse)
            model.decode(mel)
        assert snr(expected, model.decode(mel)) > 40


@pytest.mark.parametrize(("slowed", "winner"), [("vulkan", "cpu"), ("cpu", "vulkan")])
def test_an_integrated_gpu_has_to_beat_the_cpu_once(folder, as_real_gpu, monkeypatch, slowed, winner):
    timed = []

    def seconds(self, executor, real=race.Race._seconds):
        timed.append(executor)
        return real(self, executor) + 100 * (f".{slowed}." in type(executor).__module__)

    monkeypatch.setattr("vocoder.runtime.engine.must_beat_cpu", lambda device: True)
    monkeypatch.setattr(race, "SECONDS", 1e-9)
    monkeypatch.setattr(race.Race, "_seconds", seconds)
    mel, expected = on_cpu(folder)
    for _ in range(2):
        with Vocoder.load(folder) as model:
            assert model.device.startswith(winner) and snr(expected, model.decode(mel)) > 40
            assert any("as fast as vulkan" in note for note in model.notes) == (winner == "cpu")
    for options in ({"device": "vulkan"}, {"precision": "fp16"}):
        with Vocoder.load(folder, **options) as model:
            assert model.device.startswith("vulkan")
    assert len(timed) == 2


@pytest.fixture
def probes(as_real_gpu, monkeypatch):
    from vocoder.runtime.probe import Probe

    runs = []
    monkeypatch.setattr(Probe, "_measure", lambda *args, real=Probe._measure: runs.append(1) or real(*args))
    return runs


def test_the_probe_runs_once_per_checkpoint_and_driver(folder, small_bigvgan, probes, open_gpu, monkeypatch):
    for _ in range(2):
        Vocoder.load(folder).close()
    assert len(probes) == 1
    Vocoder.load(small_bigvgan(edit=lambda tensors: tensors["conv_pre.bias"].fill(0))).close()
    assert len(probes) == 2
    monkeypatch.setattr("vocoder.model.open_gpu", lambda _: open_gpu(lambda c: replace(c, identity="newer")))
    Vocoder.load(folder).close()
    assert len(probes) == 3


def test_a_damaged_or_unwritable_cache_only_costs_time(folder, probes, empty_cache, monkeypatch):
    mel, expected = on_cpu(folder)
    Vocoder.load(folder).close()
    for entry in empty_cache.iterdir():
        entry.write_bytes(entry.read_bytes()[:-3] + b"999")
    for home in (empty_cache.parent, folder / "config.json"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(home))
        with warnings.catch_warnings(action="error"), Vocoder.load(folder) as model:
            assert snr(expected, model.decode(mel)) > 40
    assert len(probes) == 3


# Counts the heap in use. Resident size also grows with fragmentation, even for a bare vkCreateDevice.
CYCLES = """
import ctypes, gc, os, sys, numpy, vocoder

class Heap(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped e f used g h".split()]

mallinfo = ctypes.CDLL(None).mallinfo2
mallinfo.restype = Heap
for cycle in range(200):
    with vocoder.Vocoder.load(sys.argv[1], device=sys.argv[2], precision="fp32") as model:
        model.decode(numpy.full((80, 3), -5.0))
        gpu = model.engine.gpu
    assert not (gpu and gpu.device.allocated)
    if cycle in (39, 199):
        gc.collect()
        print(mallinfo().mapped + mallinfo().used, sys.getallocatedblocks())
        print(len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task")))
"""


@pytest.mark.parametrize("device", ["cpu", pytest.param("vulkan", marks=pytest.mark.vulkan)])
def test_200_loads_leak_nothing(folder, device, request):
    if device == "vulkan":
        request.getfixturevalue("vulkan_device")
    # The validation layer has its own leaks. It reports Vulkan objects that outlive a device in other tests.
    environment = os.environ | {"VK_INSTANCE_LAYERS": ""}
    output = subprocess.check_output([sys.executable, "-c", CYCLES, folder, device], env=environment)
    early, late = np.array(output.split(), int).reshape(2, 4)
    heap, objects, files, threads = late - early
    assert heap < 2 << 20  # lavapipe itself keeps 4 KB per device
    assert objects < 1000
    assert files <= 0 and threads <= 0


@pytest.mark.parametrize("stage", [1, 2])
def test_only_the_stage_that_needs_fp32_gets_it(seeded, as_real_gpu, stage):
    def offset(tensors):
        """One channel lies so far from zero that fp16 loses its signal, and the next layer takes that off."""
        tensors[f"ups.{stage - 1}.bias"][0] += 300
        for name in (
            name for name in tensors if name.startswith(f"resblocks.{stage - 1}.") and name.endswith("weight")
        ):
            tensors[name][:, 0] = 0
        following = tensors["ups.1.weight"].swapaxes(0, 1) if stage == 1 else tensors["conv_post.weight"]
        following[:, 0] = 0
        following[:, 0, 2:4] = 0.3
        tensors["ups.1.bias" if stage == 1 else "conv_post.bias"] -= 90 * (stage)

    shape = {
        "upsample_initial_channel": 32,
        "upsample_rates": [2, 2],
        "upsample_kernel_sizes": [4, 4],
        "hop_size": 4,
    }
    folder = seeded("hifigan_v3", offset, resblock_kernel_sizes=[3], resblock_dilation_sizes=[[1]], **shape)
    mel, expected = on_cpu(folder)
    with Vocoder.load(folder) as model:
        assert model.precision == "fp16" and model.notes[0].endswith(f"kept in fp32: {stage}")
        assert snr(expected, model.decode(mel)) > 40
