from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from vocoder.diagnostics.kernel_cases import CASES, values
from vocoder.diagnostics.kernel_checks import Variant, check_kernel, variants
from vocoder.executors.vulkan.kernels import filters, tiles, tiling
from vocoder.graph import layers
from vocoder.graph.node import Graph, token_input

each_case = pytest.mark.parametrize(
    "case", CASES, ids=lambda case: f"{case.name} {case.frames}x{case.channels}"
)


def assert_passes(case, variant, gpu):
    check = check_kernel(case, variant, gpu)
    assert check.passed, check


@each_case
def test_every_kernel_and_type(gpu, case):
    for variant in variants(gpu.capabilities, case):
        assert_passes(case, variant, gpu)


@each_case
def test_every_kernel_at_the_minimum_limits(minimal_gpu, case):
    for variant in variants(minimal_gpu.capabilities, case)[:2]:
        assert_passes(case, variant, minimal_gpu)


@each_case
def test_every_numpy_twin(case):
    assert_passes(case, Variant("fp32"), None)


def test_a_grid_longer_than_one_axis(open_gpu, case_named):
    with closing(open_gpu(lambda device: replace(device, max_groups=3))) as gpu:
        for name in (
            "snake",
            "alias-free snake",
            "convolution",
            "layer norm",
            "softmax over time",
            "group norm",
            "attention",
        ):
            assert_passes(case_named(name), Variant("fp32"), gpu)


# A software driver only ever picks one tile, so these are the others: tall, wide, split in depth, reading
# weights early, and with paired taps.
@pytest.mark.matrices
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((8, 1, 1, 3, 1, 2), {}),
        ((2, 2, 2, 1, 1, 4), {"lead": 2, "round": 1}),
        ((3, 3, 1, 2, 2, 2), {"lead": 1, "round": 1}),  # its columns do not divide its threads
        ((2, 1, 1, 2, 2, 2), {"lead": 1}),
        ((1, 2, 1, 1, 4, 1), {"round": 1, "unroll": True}),
        ((4, 1, 1, 2, 1, 3), {"paired": True}),
    ],
)
def test_other_matrix_tiles(gpu, monkeypatch, shape, options, case_named):
    tile = tiles.MatrixTile(gpu.capabilities.matrices, *shape, **{"unroll": False, "round": 2} | options)
    monkeypatch.setattr(tiling, "matrix_tiles", lambda *arguments: [tile])
    assert_passes(case_named("convolution"), Variant("fp16"), gpu)


@pytest.mark.matrices
@pytest.mark.parametrize(
    ("name", "down", "across", "groups_down"),
    [
        ("residual unit", 7, 2, 1),
        ("residual unit, undilated", 2, 1, 2),
        ("residual unit with snakes", 5, 3, 1),
        ("residual unit, depthwise", 2, 1, 2),
    ],
)
def test_other_unit_tiles(gpu, monkeypatch, name, down, across, groups_down, case_named):
    case, matrices, used = case_named(name), gpu.capabilities.matrices, []
    groups_across = -(-case.channels // matrices.n) // across
    tile = tiles.MatrixTile(matrices, down, across, groups_down, groups_across, 1, 1, round=1, unroll=False)
    monkeypatch.setattr(tiling, "unit_tiles", lambda *arguments: used.append(tile) or [tile])
    assert_passes(case, Variant("fp16"), gpu)
    assert used


def test_snakes_on_the_devices_own_sine(open_gpu, vulkan_device, case_named):
    if vulkan_device.kind != "software" and not vulkan_device.exact_sine:
        pytest.skip("this GPU's sin() is not known to be good enough")
    with closing(open_gpu(lambda device: replace(device, exact_sine=True))) as gpu:
        for name in ("snake, large angles", "alias-free snake", "residual unit with snakes"):
            assert_passes(case_named(name), Variant("fp16"), gpu)


@pytest.mark.parametrize(
    "tile",
    [
        tiles.PlainTile(8, 4, 32, paired=True),
        tiles.PlainTile(8, 3, 32, block=2),
        tiles.PlainTile(4, 4, 32, prefetches=False),
        tiles.PlainTile(4, 1, 16, stages_weights=False),
        tiles.PlainTile(4, 2, 8, deep=8, block=4),
    ],
)
def test_other_plain_tiles(gpu, monkeypatch, tile, case_named):
    monkeypatch.setattr(tiling, "plain_tiles", lambda *arguments: [tile])
    assert_passes(case_named("convolution between snakes"), Variant("fp32"), gpu)


@pytest.mark.parametrize("registers", [128, 256])
def test_the_plain_tiles_of_a_real_gpu_in_16_bits(open_gpu, monkeypatch, large_gpu, registers, case_named):
    def as_on_a_gpu(layer, steps, pieces, target, real=tiling.plain_tiles):
        device = replace(large_gpu, cores=1, registers=registers, max_shared=target.capabilities.max_shared)
        return real(layer, 1 << 20, pieces, replace(target, capabilities=device))

    monkeypatch.setattr(tiling, "plain_tiles", as_on_a_gpu)
    with closing(open_gpu(lambda device: replace(device, matrices=None))) as gpu:
        assert_passes(case_named("convolution"), Variant("fp16"), gpu)


@pytest.mark.parametrize("rows", [6, 18, 42])
def test_other_snake_runs(gpu, monkeypatch, rows, case_named):
    monkeypatch.setattr(filters, "run_rows", lambda *arguments: rows)
    assert_passes(case_named("alias-free snake"), Variant("fp32"), gpu)


def test_the_guards_catch_a_stray_write(gpu, monkeypatch, case_named):
    from vocoder.executors.vulkan.program import Program

    def one_row_late(self, commands, node, dispatch, *others, record=Program.record):
        record(self, commands, node, dispatch._replace(y=dispatch.y._replace(at=dispatch.y.at + 4)), *others)

    monkeypatch.setattr(Program, "record", one_row_late)
    with np.errstate(all="ignore"):
        assert check_kernel(case_named("filter"), Variant("fp32"), gpu).stray_bytes


def test_a_lookup_stays_in_its_table_whatever_the_input_holds(gpu, on_gpu):
    table, tokens = values(1, 5, 3), np.int32([[4, 5, -1, 2**31 - 1, -(2**31)]])
    with on_gpu(Graph(layers.lookup(token_input(1), table)), gpu, "fp32") as executor:
        rows = executor.run_clip(tokens)
    assert np.array_equal(rows[0], table[0, 4]) and not rows[1:].any()
