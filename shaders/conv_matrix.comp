#version 450
// The convolution of conv.glsl on cooperative matrices, a block of input channels at a time.

#ifdef PACKED
#define CONV_ARGUMENTS uint run_length, last_position;
#elif defined(MODULATED)
#define CONV_ARGUMENTS uint scaling_at;
#endif
#include "conv_matrix.glsl"

layout(constant_id = 27) const bool ONE_BLOCK = false;

void main() {
#ifdef PACKED
    if (!find_packed_tile(POSITIONS, TILE_VEC8S, first_column)) return;
    locate_fetches();
#else
    if (!find_tile(POSITIONS, TILE_VEC8S, first_step, first_column)) return;
#endif
    prefetch(0);
    find_subgroup();
    begin_product(TAPS, 1, w_start(), (8 * vec8s(x) + K - 1) / K);

    // Subgroups beyond the last row or column compute too, and their results are dropped.
    // With a branch around this loop, compilers keep two copies of the sums in registers.
    uint vec8 = 0;
    [[dont_unroll]] do {
        stage();
        barrier();
        vec8 += BLOCK;
        if (!ONE_BLOCK && vec8 < vec8s(x)) prefetch(vec8);
        multiply_channels(DEPTH, 0);
        if (ONE_BLOCK) prepare_output(POSITIONS);
        barrier();
    } while (!ONE_BLOCK && vec8 < vec8s(x));

    if (!ONE_BLOCK) prepare_output(POSITIONS);
    end_product();
    write_output();
}
