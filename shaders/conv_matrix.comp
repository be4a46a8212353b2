#version 450
// The convolution of conv.glsl on cooperative matrices: fp16 products, fp32 sums.
// An fp32 input is split into high and low fp16 halves, as are its weights, for three products in all.
//
// A subgroup sums DOWN x ACROSS fragments. Row m of its fragment i is position m * DOWN + i, so moving
// on by one tap turns fragment i + 1 into fragment i: each tap loads one new input fragment, not DOWN.
// w: [column fragments, channel fragments, TAPS, HALVES, LANE_LOADS, SUBGROUP] of 8 values

#include "conv.glsl"
#include "fragments.glsl"

layout(constant_id = 11) const uint DOWN = 4;
layout(constant_id = 12) const uint ACROSS = 2;
// Subgroups along positions, columns and input channels. The last keeps the GPU busy on short clips.
layout(constant_id = 13) const uint GROUPS_DOWN = 2;
layout(constant_id = 14) const uint GROUPS_ACROSS = 2;
layout(constant_id = 15) const uint GROUPS_DEEP = 1;
layout(constant_id = 16) const uint DEPTH = 2;  // channel fragments per subgroup between barriers
layout(constant_id = 17) const uint LANE_LOADS = 1;
layout(constant_id = 18) const uint SHARED_VECTORS = 1024;
layout(constant_id = 19) const bool UNROLL = true;   // a software driver takes minutes over unrolled matrices
layout(constant_id = 24) const bool PAIRED = false;  // see multiply_paired()
layout(constant_id = 25) const uint ROUND = 1;       // rows of fragments that leave together; divides DOWN
layout(constant_id = 26) const uint LEAD = 0;        // channel fragments by which weights are read early; divides DEPTH
layout(constant_id = 27) const bool ONE_BLOCK = false;

const uint HALVES = X_TYPE == F32 ? 2 : 1;
const uint POSITIONS = GROUPS_DOWN * DOWN * M, TILE_OCTETS = GROUPS_ACROSS * ACROSS * N / 8;
const uint BLOCK = GROUPS_DEEP * DEPTH * K / 8;  // input octets between barriers

shared uvec4 scratch[SHARED_VECTORS];  // first the input, then the sums on their way out

int first_step;
uint first_column;
uint down, across, deep;  // this subgroup's place in the workgroup
Sums sums[DOWN * ACROSS];

#include "conv_matrix_input.glsl"
#include "conv_matrix_output.glsl"

const uint TAP_VECTORS = HALVES * LANE_LOADS * SUBGROUP, CHANNEL_VECTORS = TAPS * TAP_VECTORS;
const uint TAP_WORDS = ACROSS * HALVES * LANE_LOADS;

uint w_at, last_w_at, column_offsets[ACROSS];
uvec4 early_words[LEAD == 0 ? 1 : LEAD * TAPS * TAP_WORDS];
Inputs window[DOWN * HALVES];
Sums common_sums[DOWN];

void find_weights() {
    // A tile that overhangs the last column repeats it, and its sums are dropped.
    uint last = (8 * column_octets() - 1) / N, first = min(8 * first_column / N + across * ACROSS, last);
    uint column_vectors = (8 * octets(x) + K - 1) / K * CHANNEL_VECTORS;
    [[unroll]] for (uint j = 0; j < ACROSS; j++) column_offsets[j] = min(j, last - first) * column_vectors;
    w_at = kernel_at() + first * column_vectors + gl_SubgroupInvocationID;
    last_w_at = w_at + column_vectors - CHANNEL_VECTORS;
    w_at += deep * CHANNEL_VECTORS;
}

// The n-th vector of [ACROSS, HALVES, LANE_LOADS], for a tap of this subgroup's d-th channel fragment.
// Beyond the last channel the input is zero, so the last channel's weights will do.
uvec4 fetch_words(uint d, uint tap, uint n) {
    uint at = min(w_at + d * GROUPS_DEEP * CHANNEL_VECTORS, last_w_at) + column_offsets[n / (HALVES * LANE_LOADS)];
    return weights[at + tap * TAP_VECTORS + n % (HALVES * LANE_LOADS) * SUBGROUP];
}

// The fragment that is `index`-th of [ACROSS, HALVES].
Kernel take_kernel(uint d, uint tap, uint index) {
    Kernel fragment;
    [[unroll]] for (uint i = 0; i < LANE_LOADS; i++) {
        uint n = index * LANE_LOADS + i;
        uvec4 words = fetch_words(d + LEAD, tap, n);
        if (LEAD > 0) {
            uint slot = (d % max(LEAD, 1) * TAPS + tap) * TAP_WORDS + n;
            uvec4 later = words;
            words = early_words[slot], early_words[slot] = later;
        }
        [[unroll]] for (uint j = 0; j < 4; j++) {
            fragment[8 * i + 2 * j] = factors(words[j]).x;
            fragment[8 * i + 2 * j + 1] = factors(words[j]).y;
        }
    }
    return fragment;
}

// Moves `window` on by a position, so that it holds the inputs of `tap`.
void slide(uint tap, uint octet) {
    [[unroll]] for (uint i = 0; i < DOWN * HALVES; i++) {
        if (i < (DOWN - 1) * HALVES) window[i] = window[(i + HALVES) % (DOWN * HALVES)];
        else window[i] = load_inputs(DOWN - 1 + tap, i % HALVES, octet);
    }
}

void multiply(uint d, uint tap, uint octet) {
    slide(tap, octet);
    [[unroll]] for (uint index = 0; index < ACROSS * HALVES; index++) {
        Kernel w = take_kernel(d, tap, index);
        [[unroll]] for (uint i = 0; i < DOWN * HALVES; i++) {
            uint s = i % DOWN * ACROSS + index / HALVES, part = i / DOWN;
            // Low times low is below fp32's precision.
            if (part + index % HALVES < 2) sums[s] = coopMatMulAdd(window[i % DOWN * HALVES + part], w, sums[s]);
        }
    }
}

// Karatsuba's three products in place of four, for two taps (v, w) at two positions with inputs (a, b), (b, c):
//   a v + b w = (a - b) v + b (v + w)        b v + c w = (c - b) w + b (v + w)
// Needs ACROSS = HALVES = 1, and fp16, since bf16 matrices cannot be added.
void multiply_paired(uint d, uint tap, uint octet) {
#ifndef BFLOAT16_FACTORS
    Kernel v = take_kernel(d, tap, 0), w = take_kernel(d, tap + 1, 0), both = v + w;
    slide(tap, octet);
    [[unroll]] for (uint i = 0; i < DOWN / 2; i++) {
        sums[2 * i] = coopMatMulAdd(window[2 * i] - window[2 * i + 1], v, sums[2 * i]);
    }
    slide(tap + 1, octet);
    [[unroll]] for (uint i = 0; i < DOWN / 2; i++) {
        sums[2 * i + 1] = coopMatMulAdd(window[2 * i + 1] - window[2 * i], w, sums[2 * i + 1]);
        common_sums[i] = coopMatMulAdd(window[2 * i], both, common_sums[i]);
    }
#endif
}

// All taps of this subgroup's d-th channel fragment in a block.
void multiply_taps(uint d) {
    uint octet = (d * GROUPS_DEEP + deep) * K / 8;
    [[unroll]] for (uint i = HALVES; i < DOWN * HALVES; i++) window[i] = load_inputs(i / HALVES - 1, i % HALVES, octet);
    if (PAIRED) {
        [[unroll]] for (uint pair = 0; pair < TAPS / 2; pair++) multiply_paired(d, 2 * pair, octet);
        if (TAPS % 2 == 1) multiply(d, TAPS - 1, octet);
    } else if (UNROLL) {
        [[unroll]] for (uint tap = 0; tap < TAPS; tap++) multiply(d, tap, octet);
    } else {
        [[dont_unroll]] for (uint tap = 0; tap < TAPS; tap++) multiply(d, tap, octet);
    }
}

void main() {
    if (!find_tile(POSITIONS, TILE_OCTETS, first_step, first_column)) return;
    prefetch(0);
    deep = gl_SubgroupID % GROUPS_DEEP;
    across = gl_SubgroupID / GROUPS_DEEP % GROUPS_ACROSS;
    down = GROUPS_DOWN == 1 ? 0 : gl_SubgroupID / (GROUPS_DEEP * GROUPS_ACROSS);
    find_weights();
    if (LEAD > 0) [[unroll]] for (uint i = 0; i < LEAD * TAPS * TAP_WORDS; i++) {
        early_words[i] = fetch_words(i / TAP_WORDS / TAPS, i / TAP_WORDS % TAPS, i % TAP_WORDS);
    }
    [[unroll]] for (uint s = 0; s < DOWN * ACROSS; s++) sums[s] = Sums(0.0);
    [[unroll]] for (uint i = 0; i < DOWN; i++) common_sums[i] = Sums(0.0);

    // Subgroups beyond the last row or column work too: a branch would make compilers keep the sums twice.
    uint octet = 0;
    [[dont_unroll]] do {
        stage();
        barrier();
        octet += BLOCK;
        if (!ONE_BLOCK && octet < octets(x)) prefetch(octet);
        if (UNROLL) [[unroll]] for (uint d = 0; d < DEPTH; d++) multiply_taps(d);
        else [[dont_unroll]] for (uint d = 0; d < DEPTH; d++) multiply_taps(d);
        w_at += DEPTH * GROUPS_DEEP * CHANNEL_VECTORS;
        if (ONE_BLOCK) prepare_output();
        barrier();
    } while (!ONE_BLOCK && octet < octets(x));

    if (!ONE_BLOCK) prepare_output();
    if (PAIRED) [[unroll]] for (uint i = 0; i < DOWN; i++) sums[i] += common_sums[i / 2];
    write_output();
}
