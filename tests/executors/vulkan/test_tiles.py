"""Choices that need no device."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vocoder.executors.vulkan import quirks
from vocoder.executors.vulkan.capabilities import Matrices
from vocoder.executors.vulkan.kernels.tiles import (
    Chain,
    Layer,
    chain_pays,
    chain_tile,
    matrix_tile,
    plain_tile,
)

widths = st.one_of(st.integers(1, 16), st.integers(1, 256)).map(lambda octets: 8 * octets)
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
chains = st.builds(Chain, st.integers(1, 300), odd, st.integers(1, 12), odd, st.booleans())


@settings(max_examples=300)
@given(
    chains, st.integers(1, 10**6), fragments, st.sampled_from([(128, 16384), (1024, 32768), (1024, 65536)])
)
def test_a_chain_that_is_accepted_fits_at_every_length(large_gpu, chain, steps, fragment, limits):
    device = replace(
        large_gpu, matrices=Matrices(*fragment, True, False), max_threads=limits[0], max_shared=limits[1]
    )
    if chain_pays(chain, device):
        tile = chain_tile(chain, steps, 1, device)
        constants = tile.chain_constants(chain)
        assert (
            constants["THREADS"] <= device.max_threads
            and 16 * constants["SHARED_VECTORS"] <= device.max_shared
        )
        # What conv_chain.comp takes for granted.
        assert 0 <= tile.columns - chain.channels < tile.matrices.n and chain.outputs(tile) > 0
        assert tile.down % tile.round == 0 and constants["THREADS"] >= tile.columns // 8 * tile.round
        assert tile.across == 1 or not chain.depthwise


def test_short_clips_split_the_channels_only_where_cores_would_idle(large_gpu):
    layer = Layer(7, 768, 768, 1)
    assert matrix_tile(layer, 128, 1, large_gpu).groups_deep > 1
    assert matrix_tile(layer, 128, 64, large_gpu).groups_deep == 1
    assert matrix_tile(layer, 128, 1, replace(large_gpu, cores=8)).groups_deep == 1


@pytest.mark.parametrize(
    ("driver", "subgroup", "mixed_dot", "fake"),
    [
        (quirks.AMD_PROPRIETARY, 32, False, True),  # RDNA2
        (quirks.AMD_PROPRIETARY, 32, True, False),  # RDNA3
        (quirks.INTEL_MESA, 8, True, True),  # Arc A770
        (quirks.INTEL_MESA, 16, True, False),  # Xe2
        (quirks.TURNIP, 64, False, True),
        (4, 32, True, False),  # NVIDIA
    ],
)
def test_faked_matrices(driver, subgroup, mixed_dot, fake):
    assert quirks.fakes_matrices(driver, subgroup, mixed_dot) == fake


@given(layers, st.integers(1, 10**5))
def test_fp32_is_summed_in_one_order_at_every_length(large_gpu, layer, steps):
    tile = plain_tile(layer._replace(halves=2), steps, 1, large_gpu)
    assert tile.deep == 1 and not tile.paired
