"""A model in a forked child works or says why not, and never hangs."""

import multiprocessing
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from vocoder import Vocoder, VocoderError
from vocoder.common.arrays import snr
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.graph.rules import fuse
from vocoder.mel.extract import speech_like_mel

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


def succeeds_in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(30)
    child.kill()
    return child.exitcode == 0


def test_a_forked_child_decodes_without_its_parents_threads(define):
    definition = define("hifigan")
    executor, mel = (
        CpuExecutor(fuse(definition.graph)[0], 2),
        speech_like_mel(definition.architecture.recipe, 900),
    )
    expected = executor.run_clip(mel)
    assert succeeds_in_child(lambda: np.testing.assert_array_equal(executor.run_clip(mel), expected))


def test_a_fork_during_another_threads_decode(small_bigvgan):
    inside, forked = threading.Event(), threading.Event()
    with Vocoder.load(small_bigvgan(), device="cpu") as model:
        mel = model.takes.example(20)
        expected = model.decode(mel)

        def stall(pieces):
            inside.set()
            forked.wait()
            return []

        def work():
            with model:
                assert snr(expected, model.decode(mel)) >= 90

        model.engine.executor.run_pieces = stall
        thread = threading.Thread(target=model.decode, args=[mel])
        thread.start()
        inside.wait()
        succeeded = succeeds_in_child(work)
        forked.set()
        thread.join()
    assert succeeded


def test_a_gpu_model_refuses_in_the_child_and_goes_on_in_the_parent(small_bigvgan, vulkan_device):
    with Vocoder.load(small_bigvgan(), device="vulkan", precision="fp32") as model:
        mel = model.takes.example(20)
        expected = model.decode(mel)

        def work():
            with model, pytest.raises(VocoderError, match="spawn"):
                model.decode(mel)

        assert succeeds_in_child(work)
        assert snr(expected, model.decode(mel)) >= 90


BETWEEN_MODELS = """
import os, sys, vocoder
from pathlib import Path

def load():
    with vocoder.Vocoder.load(sys.argv[1], device="vulkan", precision="fp32") as model:
        model.decode(model.takes.example(20))
        return libraries()

def libraries():
    return {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if ".so" in line}

drivers = {path for path in load() if "libvulkan_" in path or "libGLX_nvidia" in path}
assert drivers & libraries()
if not os.fork():
    from vocoder.executors.vulkan.driver.instance import _idle
    os._exit(bool(_idle) or not load())
assert os.wait()[1] == 0
load()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_driver_stays_loaded_between_models_but_is_not_inherited(small_bigvgan, vulkan_device):
    subprocess.run([sys.executable, "-c", BETWEEN_MODELS, small_bigvgan()], check=True, timeout=300)
