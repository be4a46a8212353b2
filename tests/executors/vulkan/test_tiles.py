"""Choices that need no device."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vocoder.executors.vulkan.capabilities import Matrices
from vocoder.executors.vulkan.kernels.kernel import Launch, Target
from vocoder.executors.vulkan.kernels.tiles import Layer, Unit
from vocoder.executors.vulkan.kernels.tiling import matrix_tiles, plain_tiles, unit_pays, unit_tiles

widths = st.one_of(st.integers(1, 16), st.integers(1, 256)).map(lambda vec8s: 8 * vec8s)
layers = st.builds(
    Layer, st.one_of(st.integers(1, 3), st.integers(1, 127)), widths, widths, st.integers(1, 2)
)
fragments = st.sampled_from([(16, 16, 16, 32), (8, 16, 16, 16), (8, 8, 8, 32), (16, 16, 16, 64)])
registers = st.sampled_from([128, 256])


def target(device):
    matrices = device.matrices
    return Target(device, "fp16", np.arange(matrices.k * matrices.n).reshape(matrices.subgroup, -1))


@settings(max_examples=300)
@given(layers, st.integers(1, 10**6), fragments, st.integers(1, 200), registers, st.booleans())
def test_every_tile_that_is_offered_fits(large_gpu, layer, steps, fragment, cores, registers, smallest):
    device = large_gpu.at_minimum() if smallest else large_gpu
    device = replace(device, cores=cores, matrices=Matrices(*fragment, False, False), registers=registers)
    for tile in matrix_tiles(layer, steps, 1, target(device)):
        assert tile.shared_bytes(layer) <= device.max_shared
        # What conv_matrix.glsl takes for granted.
        assert tile.block <= tile.threads <= device.max_threads
        assert tile.down % tile.round == 0 and tile.threads >= tile.columns // 8 * tile.round
    for plain in plain_tiles(layer, steps, 1, target(device)):
        assert plain.shared_bytes(layer) <= device.max_shared
        assert plain.threads % plain.block == 0 and plain.threads <= device.max_threads


@pytest.mark.parametrize("steps", [1, 100, 10**5])
def test_small_subgroups_still_stage_a_whole_block(large_gpu, steps):
    xe2 = replace(large_gpu, matrices=Matrices(8, 16, 16, 16, True, False), cores=8)
    assert all(
        tile.block <= tile.threads for tile in matrix_tiles(Layer(1, 192, 32, 1), steps, 1, target(xe2))
    )


def test_a_larger_register_file_gets_a_heavier_tile(large_gpu):
    layer = Layer(11, 768, 768, 1, pairable=True)
    small, large = (target(replace(large_gpu, registers=count)) for count in (128, 256))
    assert next(matrix_tiles(layer, 10**5, 1, large)).paired
    assert next(matrix_tiles(layer, 10**5, 1, small)).registers(layer, small.weight_registers) <= 128
    assert [next(plain_tiles(layer, 10**5, 1, device)).run for device in (small, large)] == [4, 8]


@pytest.mark.parametrize(("spilling", "chosen"), [("", "a"), ("a", "b"), ("ab", "c"), ("abc", "a")])
def test_a_tile_that_spills_is_passed_over_unless_all_do(large_gpu, spilling, chosen):
    launches = (Launch(shader, 1) for shader in "abc")
    assert Target(large_gpu, "fp16", spilling=set(spilling)).first_without_spills(launches).shader == chosen


odd = st.integers(0, 8).map(lambda half: 2 * half + 1)
limits = st.sampled_from([(128, 16384), (1024, 32768), (1024, 65536)])
units = st.builds(Unit, st.integers(1, 300), odd, st.integers(1, 12), odd, st.booleans())


@settings(max_examples=300)
@given(units, st.integers(1, 10**6), fragments, limits, registers)
def test_a_unit_that_is_accepted_fits_at_every_length(large_gpu, unit, steps, fragment, limits, registers):
    device = replace(
        large_gpu,
        matrices=Matrices(*fragment, True, False),
        max_threads=limits[0],
        max_shared=limits[1],
        registers=registers,
    )
    for tile in unit_tiles(unit, steps, 1, target(device)) if unit_pays(unit, device) else ():
        constants = tile.unit_constants(unit)
        assert (
            constants["THREADS"] <= device.max_threads
            and 16 * constants["SHARED_VECTORS"] <= device.max_shared
        )
        # What residual_unit.comp takes for granted.
        assert 0 <= tile.columns - unit.channels < tile.matrices.n and unit.outputs(tile) > 0
        assert tile.down % tile.round == 0 and constants["THREADS"] >= tile.columns // 8 * tile.round
        assert tile.across == 1 or not unit.depthwise


def test_short_clips_split_the_channels_only_where_cores_would_idle(large_gpu):
    layer = Layer(7, 768, 768, 1)
    assert next(matrix_tiles(layer, 128, 1, target(large_gpu))).groups_deep > 1
    assert next(matrix_tiles(layer, 128, 64, target(large_gpu))).groups_deep == 1
    assert next(matrix_tiles(layer, 128, 1, target(replace(large_gpu, cores=8)))).groups_deep == 1


@given(layers, st.integers(1, 10**5))
def test_fp32_is_summed_in_one_order_at_every_length(large_gpu, layer, steps):
    for tile in plain_tiles(layer._replace(halves=2), steps, 1, target(large_gpu)):
        assert tile.deep == 1 and not tile.paired
