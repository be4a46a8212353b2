"""Choices that need no device."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from vocoder.executors.vulkan.capabilities import Matrices
from vocoder.executors.vulkan.kernels.tiles import (
    Layer,
    Unit,
    matrix_tile,
    plain_tile,
    unit_pays,
    unit_tile,
)

widths = st.one_of(st.integers(1, 16), st.integers(1, 256)).map(lambda vec8s: 8 * vec8s)
layers = st.builds(
    Layer, st.one_of(st.integers(1, 3), st.integers(1, 127)), widths, widths, st.integers(1, 2)
)
fragments = st.sampled_from([(16, 16, 16, 32), (8, 16, 16, 16), (8, 8, 8, 32), (16, 16, 16, 64)])


@settings(max_examples=300)
@given(layers, st.integers(1, 10**6), fragments, st.integers(1, 200))
def test_tiles_fit_the_smallest_device(large_gpu, layer, steps, fragment, cores):
    device = replace(large_gpu.at_minimum(), cores=cores, matrices=Matrices(*fragment, False, False))
    tile = matrix_tile(layer, steps, 1, device)
    assert tile.shared_bytes(layer) <= device.max_shared
    assert tile.constants(layer)["THREADS"] <= device.max_threads
    # What conv_matrix.glsl takes for granted.
    threads = tile.constants(layer)["THREADS"]
    assert tile.down % tile.round == 0 and threads >= tile.columns // 8 * tile.round
    assert tile.groups_deep * tile.depth * tile.matrices.k // 8 <= threads
    plain = plain_tile(layer, steps, 1, device)
    assert plain.shared_bytes(layer) <= device.max_shared
    assert plain.constants(layer)["THREADS"] % plain.block == 0
    assert plain.constants(layer)["THREADS"] <= device.max_threads


odd = st.integers(0, 8).map(lambda half: 2 * half + 1)
units = st.builds(Unit, st.integers(1, 300), odd, st.integers(1, 12), odd, st.booleans())


@settings(max_examples=300)
@given(units, st.integers(1, 10**6), fragments, st.sampled_from([(128, 16384), (1024, 32768), (1024, 65536)]))
def test_a_unit_that_is_accepted_fits_at_every_length(large_gpu, unit, steps, fragment, limits):
    device = replace(
        large_gpu, matrices=Matrices(*fragment, True, False), max_threads=limits[0], max_shared=limits[1]
    )
    if unit_pays(unit, device):
        tile = unit_tile(unit, steps, 1, device)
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
    assert matrix_tile(layer, 128, 1, large_gpu).groups_deep > 1
    assert matrix_tile(layer, 128, 64, large_gpu).groups_deep == 1
    assert matrix_tile(layer, 128, 1, replace(large_gpu, cores=8)).groups_deep == 1


@given(layers, st.integers(1, 10**5))
def test_fp32_is_summed_in_one_order_at_every_length(large_gpu, layer, steps):
    tile = plain_tile(layer._replace(halves=2), steps, 1, large_gpu)
    assert tile.deep == 1 and not tile.paired
