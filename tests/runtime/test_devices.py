import subprocess
import sys
from dataclasses import replace

import pytest

from vocoder import Vocoder, VocoderError
from vocoder.executors.vulkan.driver import loader
from vocoder.executors.vulkan.quirks import AMD_VENDOR, NVIDIA_VENDOR
from vocoder.runtime.devices import choose, device_request


@pytest.fixture
def machine(large_gpu):
    return lambda *kinds: [replace(large_gpu, kind=kind) for kind in kinds]


def test_auto_prefers_discrete_then_integrated(machine):
    assert choose("auto", machine("software", "integrated", "discrete")) == 2
    assert choose("auto", machine("software", "integrated")) == 1


def test_only_an_explicit_request_takes_a_software_driver(machine):
    assert choose("vulkan", machine("software")) == 0
    assert choose("vulkan:0", machine("software", "discrete")) == 0
    with pytest.raises(VocoderError, match="software"):
        choose("auto", machine("software"))


def test_a_native_driver_outranks_dozen(large_gpu):
    assert choose("auto", [replace(large_gpu, layered=True, memory=1 << 40), large_gpu]) == 1


@pytest.fixture
def two_cards(large_gpu):
    """The loader lists them against the order of the bus."""
    card = replace(large_gpu, vendor=NVIDIA_VENDOR)
    return [replace(card, bus=(0, 9, 0), uuid="ab12cd34ef"), replace(card, bus=(0, 3, 0), uuid="ab99000000")]


@pytest.mark.parametrize(
    ("entries", "chosen"),
    [("0", 1), ("1", 0), ("0,1", 1), ("1, 0", 0), ("0,7,1", 1), ("GPU-ab12cd34-ef", 0), ("GPU-AB9", 1)],
)
def test_auto_follows_cuda_visible_devices(two_cards, monkeypatch, entries, chosen):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", entries)
    assert choose("auto", two_cards) == chosen


@pytest.mark.parametrize("entries", ["", "-1", "2", "7,0", "GPU-ab", "none"])
def test_hidden_cards_are_left_to_an_explicit_request(two_cards, large_gpu, machine, monkeypatch, entries):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", entries)
    with pytest.raises(VocoderError, match="CUDA_VISIBLE_DEVICES hides"):
        choose("auto", two_cards + machine("software"))
    assert choose("auto", [*two_cards, replace(large_gpu, vendor=AMD_VENDOR, kind="integrated")]) == 2
    assert (choose("vulkan", two_cards), choose("vulkan:1", two_cards)) == (0, 1)


def test_a_missing_or_misspelt_device(machine, monkeypatch):
    with pytest.raises(VocoderError, match="no Vulkan device 1"):
        choose("vulkan:1", machine("discrete"))
    monkeypatch.setenv("VOCODER_DEVICE", "cuda")
    assert device_request("cpu") == "cpu"
    with pytest.raises(VocoderError, match=r"'cuda' \(from VOCODER_DEVICE\)"):
        device_request(None)


def test_the_cpu_has_no_16_bit_precision():
    with pytest.raises(VocoderError, match="needs a GPU"):
        Vocoder.load("starter", device="cpu", precision="fp16")


NO_LOADER = """
import sys, numpy, vocoder

class NoLoader:
    def find_spec(self, name, path, target=None):
        if name == "vulkan":
            raise OSError("Cannot find Vulkan SDK version")

sys.meta_path.insert(0, NoLoader())
model = vocoder.Vocoder.load("starter")
print(model.device, model.notes, len(model.decode(numpy.full((80, 2), -5.0))))
for options in ({"device": "vulkan"}, {"precision": "fp16"}):
    try:
        vocoder.Vocoder.load("starter", **options)
    except vocoder.VocoderError as error:
        print(error)
"""


def test_without_a_vulkan_loader():
    fallback, *refusals = subprocess.check_output([sys.executable, "-c", NO_LOADER], text=True).splitlines()
    assert fallback.startswith("cpu (") and fallback.endswith(f") {[loader.missing()]} 512")
    assert ["no Vulkan loader" in line for line in refusals] == [True, True]
