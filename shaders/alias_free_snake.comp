#version 450
// y = downsample(snake(upsample(x))), both resamplers being one 12-tap filter over repeated edges:
//   u[2m + 1 + p] = 2 * sum_j lowpass[2j + p] * x[m + 3 - j]     (p = 0, 1 and j = 0 to 5)
//   y[t]          =     sum_k lowpass[k] * snake(u[2t - 5 + k])
// An invocation makes RUN rows of two channels, and the doubled signal never leaves its registers.
// weights: [channels / 2] of (alpha / pi for both channels, inv_beta for both)

#define ARGUMENTS float lowpass[12];
#include "kernel.glsl"
#include "sine.glsl"

const int CHUNK = 8;  // steps that are unrolled, and read ahead together
layout(constant_id = 10) const int CHUNKS = 4;
const int RUN = CHUNKS * CHUNK - 5;  // the first five steps only fill the filter
// x has y's shape and type. A constant width turns each row's address into an immediate offset.
layout(constant_id = 11) const uint PAIRS = 4;

layout(set = 0, binding = 0) restrict readonly buffer WordsIn { uint words_in[]; };
layout(set = 0, binding = 0) restrict writeonly buffer WordsOut { uint words_out[]; };
layout(set = 0, binding = 0) restrict readonly buffer PairsIn { uvec2 pairs_in[]; };
layout(set = 0, binding = 0) restrict writeonly buffer PairsOut { vec2 pairs_out[]; };

uint pair;
Snake curve;

uint pair_address(Tensor tensor, int row) {
    return tensor.at * (Y_TYPE == F32 ? 2 : 4) + uint(piece.base * y.rate + row) * PAIRS + pair;
}

uvec2 fetch_pair(int row, int offset, bool near_edge) {
    uint at = near_edge ? pair_address(x, clamp(row + offset, 0, clip_rows(y) - 1))
                        : pair_address(x, row) + offset * PAIRS;
    return Y_TYPE == F32 ? pairs_in[at] : uvec2(words_in[at], 0);
}

vec2 widen_pair(uvec2 stored) { return Y_TYPE == F32 ? uintBitsToFloat(stored) : widen(Y_TYPE, stored.x); }

void store_pair(uint at, vec2 value) {
    if (Y_TYPE == F32) pairs_out[at] = value;
    else words_out[at] = narrow(Y_TYPE, value);
}

// `near_edge` is a literal, so that the many runs in a clip's middle pay nothing for its ends.
void run(int start, bool near_edge) {
    vec2 v[6], sums[6];  // the last six input rows, and the six output rows that they still add to
    uvec2 ahead[CHUNK];
    [[unroll]] for (int j = 1; j < 6; j++) v[j] = widen_pair(fetch_pair(start, j - 6, near_edge));
    [[unroll]] for (int i = 0; i < CHUNK; i++) ahead[i] = fetch_pair(start, i, near_edge);
    [[unroll]] for (int j = 0; j < 6; j++) sums[j] = vec2(0.0);

    // The downsampler repeats the doubled signal's first value before the clip and its last after it.
    vec2 held = vec2(0.0);
    if (near_edge) {
        [[unroll]] for (int j = 0; j < 6; j++) held += lowpass[2 * j + 1] * widen_pair(fetch_pair(0, 2 - j, true));
        held = snake(held, curve);
    }

    [[dont_unroll]] for (int row = start; row < start + CHUNKS * CHUNK; row += CHUNK) {
        uint to = pair_address(y, row - 5);
        [[unroll]] for (int i = 0; i < CHUNK; i++) {
            [[unroll]] for (int j = 0; j < 5; j++) v[j] = v[j + 1], sums[j] = sums[j + 1];
            v[5] = widen_pair(ahead[i]);
            if (row + CHUNK < start + CHUNKS * CHUNK) ahead[i] = fetch_pair(row, CHUNK + i, near_edge);
            [[unroll]] for (int p = 0; p < 2; p++) {
                vec2 u = lowpass[p] * v[5];
                [[unroll]] for (int j = 1; j < 6; j++) u += lowpass[2 * j + p] * v[5 - j];
                if (!near_edge || uint(2 * (row + i) - 5 + p) < 2 * clip_rows(y)) held = snake(u, curve);
                sums[5] = p == 0 ? lowpass[0] * held : sums[5] + lowpass[1] * held;
                [[unroll]] for (int j = 1; j < 6; j++) sums[5 - j] += lowpass[2 * j + p] * held;
            }
            bool filled = i >= 5 || row + i - 5 >= start;
            if (filled && (!near_edge || row + i - 5 < end_row())) store_pair(to + i * PAIRS, 2.0 * sums[0]);
        }
    }
}

int run_start(uint thread) { return first_row() + int(thread / PAIRS) * RUN; }

void main() {
    int start = run_start(thread_index());
    if (start >= end_row()) return;
    pair = thread_index() % PAIRS;
    // For half of u, giving half of the result: the upsampler's factor of two waits until the store.
    curve = make_snake(uintBitsToFloat(weights[weights_at + pair]) * vec4(2.0, 2.0, 0.5, 0.5));
    // Decided for the whole workgroup, or a subgroup at the edge would take both paths in turn.
    uint first_thread = group_index() * THREADS;
    bool inside = run_start(first_thread) >= 5 && run_start(first_thread + THREADS - 1) + RUN + 5 <= clip_rows(y);
    if (inside) run(start, false);
    else run(start, true);
}
