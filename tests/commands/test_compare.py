import json
import re
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from vocoder.diagnostics import kernel_checks
from vocoder.errors import DeviceError


@pytest.fixture(scope="module")
def folder(small_bigvgan):
    return small_bigvgan()


def beside_the_media(names):
    return [name for name in names if not name.startswith("index_files/")]


def test_without_a_gpu_it_compares_on_the_cpu_and_says_so(cli, folder, files):
    result = cli("compare -m", folder, "--out report")
    assert "No GPU is in use" in result.err
    assert b"fused CPU" in result.out and b"alias-free snake x5" in result.out
    sounds = ["difference.wav", "fused.wav", "naive.wav"]
    assert beside_the_media(files("report")) == sorted([*sounds, "index.html", "spectrograms.png"])
    difference, fused, naive = (soundfile.read(f"report/{name}", dtype="float32")[0] for name in sounds)
    assert naive.std() > 0.02 and np.array_equal(fused - naive, difference)
    assert Path("report/spectrograms.png").read_bytes().startswith(b"\x89PNG")
    assert "--overwrite" in cli("compare -m", folder, "--out report", status=1).err


def test_a_tiny_difference_is_scaled_and_labelled_with_no_matplotlib(cli, folder, page_data, monkeypatch):
    monkeypatch.setattr("vocoder.diagnostics.evidence.find_spec", lambda name: None)
    cli("compare --out o -m", folder)
    [clip] = page_data("o")["clips"]
    naive, fused, difference = clip["versions"]
    assert naive["top"] == fused["top"] > difference["top"] + 70
    gain = int(re.search(r"played (\d+) dB louder", difference["caption"])[1])
    raised, true = (soundfile.read(f"o/{name}.wav")[0] for name in ("index_files/clip1-2", "difference"))
    assert np.allclose(raised, true * 10 ** (gain / 20)) and 0.25 < np.abs(raised).max() <= 0.5
    with av.open("o/index_files/clip1-2.jpg") as picture:
        assert next(picture.decode()).to_ndarray(format="gray").mean() > 40


def test_three_paths_on_a_gpu(cli, folder, save, vulkan_device):
    save("speech.npy")
    report = json.loads(cli("compare speech.npy --device vulkan --json -m", folder).out)
    _, naive, fused = report["paths"]
    assert report["passed"] and report["driver"] == vulkan_device.driver
    assert (naive["precision"], naive["limit"], naive["fusions"]) == ("fp32", 70, {})
    assert (fused["precision"], fused["limit"]) == ("fp16", 40)
    assert 40 < fused["snr"] < 70 < naive["snr"]
    assert fused["dispatches"] < naive["dispatches"] / 3


def test_it_names_the_layer_of_a_broken_kernel(cli, folder, vulkan_device, break_snake, empty_cache):
    break_snake("fp16", "split", "fp32", layer="resblocks.0.activations.2")
    text = cli("compare --device vulkan -m", folder, status=1).out.decode()
    assert "fused GPU first diverges at resblocks.0.activations.2 (AliasFreeSnake)" in text
    assert vulkan_device.name in text and vulkan_device.driver in text and "Reference peak" in text


def test_an_overflow_is_reported(cli, small_bigvgan, vulkan_device, files):
    folder = small_bigvgan(edit=lambda tensors: tensors["ups.0.0.bias"].fill(1e5))
    report = json.loads(
        cli("compare --device vulkan --precision fp16 --json --out o -m", folder, status=1).out
    )
    fused = report["paths"][-1]
    assert (fused["overflowed"], fused["first_divergence"], fused["snr"]) == (True, "ups.0.0", None)
    assert beside_the_media(files("o")) == ["index.html", "naive.wav", "spectrograms.png"]


def test_the_kernel_self_test(cli, vulkan_device, break_snake, monkeypatch):
    monkeypatch.setattr(kernel_checks, "CASES", kernel_checks.CASES[:3])
    assert b"9 of 9 checks passed" in cli("compare --kernels --device vulkan").out
    break_snake("bf16")
    result = cli("compare --kernels --device vulkan --json", status=1)
    report = json.loads(result.out)
    assert "FAILED" in result.err and report["machine"]["gpu"]["name"] == vulkan_device.name
    assert {check["type"] for check in report["kernels"] if not check["passed"]} == {"bf16"}


def test_a_self_test_that_breaks_off_has_shown_its_results(cli, monkeypatch):
    def breaking_off(gpu, real=kernel_checks.check_kernels):
        yield next(real(gpu))
        raise DeviceError("the GPU is lost")

    monkeypatch.setattr(kernel_checks, "check_kernels", breaking_off)
    assert cli("compare --kernels", status=1).out.rstrip().endswith(b"ok")


@pytest.mark.parametrize("arguments", ["compare", "compare --kernels -m starter", "bench", "bench --kernels"])
def test_wrong_usage(cli, arguments):
    assert "--kernels" in cli(arguments, status=2).err
