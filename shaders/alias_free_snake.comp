#version 450
// y = downsample(snake(upsample(x))), both resamplers being one 12-tap filter over repeated edges:
//   u[2m + 1 + p] = 2 * sum_j lowpass[2j + p] * x[m + 3 - j]     (p = 0, 1 and j = 0 to 5)
//   y[t]          =     sum_k lowpass[k] * snake(u[2t - 5 + k])
// An invocation makes RUN rows of two channels, and the doubled signal never leaves its registers.
// weights: [channels / 2] of (alpha / pi for both channels, inv_beta for both)

#define ARGUMENTS float lowpass[12];
#include "kernel.glsl"
#include "sine.glsl"

layout(constant_id = 10) const int RUN = 16;
// x has y's shape and type. A constant width turns each row's address into an immediate offset.
layout(constant_id = 11) const uint PAIRS = 4;

layout(set = 0, binding = 0) restrict readonly buffer WordsIn { uint words_in[]; };
layout(set = 0, binding = 0) restrict writeonly buffer WordsOut { uint words_out[]; };
layout(set = 0, binding = 0) restrict readonly buffer PairsIn { vec2 pairs_in[]; };
layout(set = 0, binding = 0) restrict writeonly buffer PairsOut { vec2 pairs_out[]; };

uint pair;
vec4 parameters;

uint pair_address(Tensor tensor, int row) {
    return tensor.at * (Y_TYPE == F32 ? 2 : 4) + uint(piece.base * y.rate + row) * PAIRS + pair;
}

vec2 load_pair(uint at) { return Y_TYPE == F32 ? pairs_in[at] : widen(Y_TYPE, words_in[at]); }
vec2 load_repeated(int row) { return load_pair(pair_address(x, clamp(row, 0, clip_rows(y) - 1))); }

void store_pair(uint at, vec2 value) {
    if (Y_TYPE == F32) pairs_out[at] = value;
    else words_out[at] = narrow(Y_TYPE, value);
}

// Half of snake(u), from half of u: the upsampler's factor of two moves to the final sum.
vec2 half_snake(vec2 half_u) { return snake(half_u, parameters.xy, parameters.zw); }

// `near_edge` is a literal, so that the many runs in a clip's middle pay nothing for its ends.
void run(int start, bool near_edge) {
    uint from = pair_address(x, start - 5), to = pair_address(y, start);
    vec2 v[RUN + 10], sums[RUN];
    [[unroll]] for (int i = 0; i < RUN + 10; i++) {
        v[i] = near_edge ? load_repeated(start - 5 + i) : load_pair(from + i * PAIRS);
    }

    // The downsampler repeats the doubled signal's first value before the clip and its last after it.
    vec2 held = vec2(0.0);
    if (near_edge) {
        [[unroll]] for (int j = 0; j < 6; j++) held += lowpass[2 * j + 1] * load_repeated(2 - j);
        held = half_snake(held);
    }

    [[unroll]] for (int m = 0; m < RUN + 5; m++) {
        if (m < RUN) sums[m] = vec2(0.0);
        [[unroll]] for (int p = 0; p < 2; p++) {
            vec2 u = lowpass[p] * v[m + 5];
            [[unroll]] for (int j = 1; j < 6; j++) u += lowpass[2 * j + p] * v[m + 5 - j];
            if (!near_edge || uint(2 * (start + m) - 5 + p) < 2 * clip_rows(y)) held = half_snake(u);
            [[unroll]] for (int j = 0; j < 6; j++) {
                if (m - j >= 0 && m - j < RUN) sums[m - j] += lowpass[2 * j + p] * held;
            }
        }
        int done = m - 5;
        if (done >= 0 && (!near_edge || start + done < end_row())) store_pair(to + done * PAIRS, 2.0 * sums[done]);
    }
}

void main() {
    int start = first_row() + int(thread_index() / PAIRS) * RUN;
    if (start >= end_row()) return;
    pair = thread_index() % PAIRS;
    parameters = uintBitsToFloat(weights[weights_at + pair]) * vec4(2.0, 2.0, 0.5, 0.5);
    if (start >= 5 && start + RUN + 5 <= clip_rows(y)) run(start, false);
    else run(start, true);
}
