"""`demo`, `devices` and `models`."""

import json
import re
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from vocoder.common.folders import MODELS
from vocoder.errors import DeviceError
from vocoder.executors.vulkan.capabilities import Capabilities, Matrices
from vocoder.loading import catalog


def record(cls, **shown):
    """The fields that `devices` only passes on are zero."""
    return cls(**{field.name: 0 for field in fields(cls)} | shown)


MATRICES = record(Matrices, m=16, n=8, k=16)
CARD = record(
    Capabilities, name="Card [A]", kind="discrete", driver="d 1.0", memory=8 << 30, matrices=MATRICES
)


def test_demo_speaks_and_runs_twice(cli, model):
    for ending in ("Wrote demo.wav\n", "demo.wav is already there\n"):
        message = cli("demo").err
        assert re.match(r"starter on cpu \(.+\) in fp32, from .*\nDecoded .* [\d.,]+x real time\n", message)
        assert message.endswith(ending)
    heard = model.mel(*soundfile.read("demo.wav", dtype="float32"))
    assert np.abs(heard - np.load(MODELS / "starter/demo.npy")).mean() < 0.4


def test_demo_spares_a_foreign_file(cli, never_loads):
    Path("demo.wav").write_bytes(b"mine")
    assert "--overwrite" not in cli("demo --overwrite", status=1).err
    assert Path("demo.wav").read_bytes() == b"mine"


def test_auto_says_why_it_took_the_cpu(cli, tiny, save, monkeypatch):
    def missing(request):
        raise DeviceError("no Vulkan loader is installed")

    monkeypatch.setattr("vocoder.model.open_gpu", missing)
    save("a.npy")
    assert "no Vulkan loader" in cli("decode a.npy --device vulkan -m", tiny, status=1).err
    assert (
        ".safetensors\nnote: no Vulkan loader is installed\n"
        in cli("decode a.npy --device auto -m", tiny).err
    )


@pytest.mark.parametrize(
    ("found", "auto", "reason"),
    [
        ([], "cpu", "no Vulkan device was found"),
        ([replace(CARD, kind="software")], "cpu", "slower than the CPU's own"),
        ([replace(CARD, kind="integrated"), CARD], "vulkan:1", "the only discrete GPU"),
        ([replace(CARD, kind="integrated")], "vulkan:0", "none is discrete"),
        ([CARD, replace(CARD, memory=9 << 30)], "vulkan:1", "no other discrete GPU has more memory"),
    ],
)
def test_devices_marks_the_choice(cli, monkeypatch, found, auto, reason):
    monkeypatch.setattr("vocoder.runtime.devices.list_devices", lambda: found)
    result = json.loads(cli("devices --json").out)
    assert (result["auto"], len(result["devices"])) == (auto, len(found) + 1)
    assert reason in result["reason"]
    text = cli("devices").out.decode()
    assert re.search(rf"^\* +{auto} ", text, re.MULTILINE)
    assert not found or re.search(r"Card \[A\] +\w+ +8.0 GiB +16x8x16 +d 1.0", text)


def test_the_catalog(cli):
    listed = json.loads(cli("models --json").out)
    assert [facts["name"] for facts in listed] == list(catalog.catalog())
    text = cli("models").out.decode()
    assert re.search(r"\nBigVGAN \(licence: MIT\)\nstarter +22050 +80 bands, 0-8000 Hz +7 +yes\n", text)
    assert set(catalog.catalog()) <= set(text.split())


def test_one_model(cli, tiny, never_loads):
    facts = json.loads(cli("models nvidia/bigvgan_v2_44khz_128band_512x --json").out)
    assert (facts["licence"], facts["architecture"]["channels"], facts["recipe"]["hop"]) == ("MIT", 1536, 512)
    text = cli("models", tiny).out.decode()
    assert re.search(r"family +HiFi-GAN\s.*architecture\s+channels +16\s.*fmax +8000\s", text, re.DOTALL)
