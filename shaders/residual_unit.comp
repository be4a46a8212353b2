#version 450
// Two convolutions that keep the width, with a leaky ReLU or a snake between them: a whole residual unit.
// A workgroup holds every channel of its positions, so the first convolution's output stays in shared memory.
// conv.glsl's input activation belongs to the first convolution, and its epilogue to the second.
// `left` is the padding of both together.
//
// If the second has several taps, it needs neighbouring rows. The tile's dilation is then 1, and SPREAD is the
// first convolution's dilation. The tile's last SECOND_TAPS - 1 positions are a halo, and give no output.
// weights: the second convolution's, as in conv.glsl. Then the first's: bias, alpha / pi and inv_beta,
// each [8 * BLOCK], and its w

#define CONV_ARGUMENTS float first_scale, first_slope;
#include "conv_matrix.glsl"

layout(constant_id = 30) const uint SECOND_TAPS = 3;
layout(constant_id = 31) const uint SECOND_DEPTH = 1;
layout(constant_id = 32) const bool FIRST_SNAKE = false;
layout(constant_id = 33) const bool DEPTHWISE = false;  // the first convolution is, and its w holds diagonal fragments

#define HalfSums coopmat<float16_t, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>

const uint FRAGMENTS = 8 * BLOCK / K, OUTPUTS = POSITIONS - (SECOND_TAPS - 1);

uint first_at() { return w_start() + FRAGMENTS * FRAGMENTS * SECOND_TAPS * TAP_VECTORS; }

Sums biases[ACROSS], frequencies[ACROSS], gains[ACROSS];  // of the first convolution, repeated in every row

void prefetch_parameters() {
    [[unroll]] for (uint j = 0; j < ACROSS; j++) {
        uint at = first_at() + (across * ACROSS + j) * N / 4;
        coopMatLoad(biases[j], weights, at, 0, ROW_MAJOR);
        if (FIRST_SNAKE) coopMatLoad(frequencies[j], weights, at + 2 * BLOCK, 0, ROW_MAJOR);
        if (FIRST_SNAKE) coopMatLoad(gains[j], weights, at + 4 * BLOCK, 0, ROW_MAJOR);
    }
}

// The bound is read at run time on purpose. Compilers unroll a short constant loop, which costs registers.
void multiply_all(uint depth) {
    uint vec8 = 0;
    [[dont_unroll]] do {
        multiply_channels(depth, vec8);
        vec8 += depth * K / 8;
    } while (depth < FRAGMENTS && vec8 < vec8s(x));
}

// Activates the first convolution's sums, and stages them in place of its input.
void restage() {
    [[unroll]] for (uint j = 0; j < ACROSS; j++) {
        [[unroll]] for (uint i = 0; i < DOWN; i++) {
            Sums values = sums[i * ACROSS + j];
            [[unroll]] for (int e = 0; e < values.length(); e++) {
                float v = values[e] * first_scale + biases[j][e];
                values[e] = FIRST_SNAKE ? snake(vec2(v), make_snake(vec2(frequencies[j][e], gains[j][e]).xxyy)).x : v;
            }
            HalfSums halves = HalfSums(values);
            if (!FIRST_SNAKE) [[unroll]] for (int e = 0; e < halves.length(); e += 2) {
                f16vec2 pair = half_leaky(f16vec2(halves[e], halves[e + 1]), first_slope);
                halves[e] = pair.x, halves[e + 1] = pair.y;
            }
            uint at = staged_at(i) + down * M * PITCH + (across * ACROSS + j) * N / 8;
            coopMatStore(halves, scratch, at, PITCH, ROW_MAJOR);
        }
    }
}

// Zeroes the staged rows that lie outside the clip, as the second convolution's padding.
void clear_outside() {
    int row = first_step - int(SECOND_TAPS / 2);
    if (SECOND_TAPS == 1 || (row >= 0 && row + int(POSITIONS) <= clip_rows(x))) return;
    barrier();
    [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < POSITIONS * BLOCK; i += THREADS) {
        if (uint(row) + i / BLOCK >= uint(clip_rows(x))) scratch[staged_at(i / BLOCK) + i % BLOCK] = uvec4(0);
    }
}

void main() {
    if (!find_tile(OUTPUTS, TILE_VEC8S, first_step, first_column)) return;
    prefetch(0);
    find_subgroup();
    begin_product(TAPS, SPREAD, first_at() + 6 * BLOCK, DEPTHWISE ? 1 : FRAGMENTS);
    if (DEPTHWISE) prefetch_parameters();
    stage();
    barrier();
    if (DEPTHWISE) multiply_channels(1, across * K / 8);
    else multiply_all(DEPTH);
    if (!DEPTHWISE) prefetch_parameters();
    end_product();
    barrier();

    restage();
    begin_product(SECOND_TAPS, 1, w_start(), FRAGMENTS);
    clear_outside();
    barrier();
    multiply_all(SECOND_DEPTH);
    prepare_output(OUTPUTS);
    barrier();
    end_product();
    write_output();
}
