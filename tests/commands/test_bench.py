"""That the figures are there and consistent with each other; how large they are is no test's business."""

import json

import pytest


def test_a_catalog_model_on_seeded_weights(cli):
    result = cli("bench -m hifigan_v3 --seeded --frames 3 --frames 5 --batch 2 --push 1 --seconds 0 --json")
    report = json.loads(result.out)
    assert "seeded weights" in result.err and report["seeded"]
    for path in ("fused", "naive"):
        assert [(row["frames"], row["batch"]) for row in report[path]] == [(3, 2), (5, 2)]
    row = report["fused"][1]
    assert row["samples_per_second"] * row["median"] == pytest.approx(2 * 5 * 256)
    assert row["times_real_time"] * 22050 == pytest.approx(row["samples_per_second"])
    assert report["stream"]["lookahead_seconds"] == 2582 / 22050
    assert report["stream"]["extra_work"] == 1
    costs = [(round(1e3 * cost["seconds"]), cost["snr"]) for cost in report["lookaheads"]]
    assert [ms for ms, _ in costs] == [25, 50, 100] and costs[0][1] < costs[2][1]


def test_many_streams(cli, tiny):
    line = ("bench --frames 5 --seconds 0 --streams 3 --push 4 -m", tiny)
    crowd = json.loads(cli(*line, "--json").out)["streams"]
    assert crowd["frames_per_second"] * crowd["median"] == pytest.approx(3 * 4)
    assert b"3 streams at once" in cli(*line).out


def test_the_profile_covers_every_dispatch(cli, small_bigvgan, vulkan_device):
    line = ("bench --device vulkan --precision fp32 --frames 20 --seconds 0 -m", small_bigvgan())
    report = json.loads(cli(*line, "--json").out)
    gpu, profile = report["machine"]["gpu"], {row["kernel"]: row for row in report["profile"]}
    assert gpu["driver"] == vulkan_device.driver and gpu["extensions"] and gpu["submission_flops"]
    assert "uuid" not in gpu
    assert profile["AliasFreeSnake, 8 channels"]["dispatches"] == 5
    assert profile["AliasFreeSnake, 8 channels"]["bytes"] == 5 * 2 * 80 * 8 * 4
    assert profile["Conv, 16 channels"]["flops"] == 2 * 20 * 80 * 16 * 7
    assert b"TFLOP/s" in cli(*line).out


@pytest.mark.slow
def test_the_kernels_alone(cli, vulkan_device, monkeypatch):
    monkeypatch.setattr("vocoder.diagnostics.kernel_speed.SOFTMAX_ROWS", (256,))
    monkeypatch.setattr("vocoder.diagnostics.kernel_speed.warm_up", lambda *arguments: None)
    rows = json.loads(cli("bench --kernels --device vulkan --json").out)["kernels"]
    dispatches = {(row["kernel"], row["type"]): row["dispatches"] for row in rows}
    assert (dispatches["snake", "bf16"], dispatches["snake, naive", "bf16"]) == (1, 5)
    assert dispatches["softmax, rows of 256", "fp16"] == dispatches["copy", "fp16"] == 1
