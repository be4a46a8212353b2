#version 450
// y = downsample(snake(upsample(x))), both resamplers being one 12-tap filter over repeated edges:
//   u[2m + 1 + p] = 2 * sum_j lowpass[2j + p] * x[m + 3 - j]     (p = 0, 1 and j = 0 to 5)
//   y[t]          =     sum_k lowpass[k] * snake(u[2t - 5 + k])
// An invocation makes `run` rows of two channels, and the doubled signal never leaves its registers.
// To save the multiplication by 2, the host scales `lowpass` by sqrt(2) and the snake's parameters to match.
// weights: as in snake.comp

#define ARGUMENTS float lowpass[12]; int run;
#include "kernel.glsl"
#include "sine.glsl"
#include "values.glsl"

// Rows that are unrolled and prefetched together. `v` and `sums` shift by one for each row, and have six
// elements, so with six the shifts cost no moves.
const int UNROLLED = 6;
// x has y's shape and type. A constant width turns each row's address into an immediate offset.
layout(constant_id = 10) const uint PAIRS = 4;

uint pair;
Snake curve;
vec2 v[6], sums[6];  // the last six input rows, and the six output rows that they still add to
vec2 held;           // the last value of the doubled signal

uint row_address(Tensor tensor, int row) {
    return tensor.at * (Y_TYPE == F32 ? 2 : 4) + row_index(y, row) * PAIRS + pair;
}

uvec2 fetch_row(int row, int offset, bool near_edge) {
    if (near_edge) return fetch_pair(Y_TYPE, row_address(x, clamp(row + offset, 0, clip_rows(y) - 1)));
    return fetch_pair(Y_TYPE, row_address(x, row) + offset * PAIRS);
}

// Reads in x[row + 5], which completes y[row] in sums[0].
void step(int row, uvec2 entering, bool near_edge) {
    [[unroll]] for (int j = 0; j < 5; j++) v[j] = v[j + 1], sums[j] = sums[j + 1];
    v[5] = unpack_pair(Y_TYPE, entering);
    [[unroll]] for (int p = 0; p < 2; p++) {
        vec2 u = lowpass[p] * v[5];
        [[unroll]] for (int j = 1; j < 6; j++) u += lowpass[2 * j + p] * v[5 - j];
        held = !near_edge || uint(2 * row + 5 + p) < 2 * clip_rows(y) ? snake(u, curve) : held;
        sums[5] = p == 0 ? lowpass[0] * held : sums[5] + lowpass[1] * held;
        [[unroll]] for (int j = 1; j < 6; j++) sums[5 - j] += lowpass[2 * j + p] * held;
    }
}

// `near_edge` is a literal, so that the many runs in a clip's middle pay nothing for its ends.
void make_run(int start, bool near_edge) {
    uvec2 behind[10], ahead[UNROLLED];
    [[unroll]] for (int i = 0; i < 10; i++) behind[i] = fetch_row(start, i - 5, near_edge);
    [[unroll]] for (int i = 0; i < UNROLLED; i++) ahead[i] = fetch_row(start, i + 5, near_edge);

    // The downsampler repeats the doubled signal's first value before the clip and its last after it.
    if (near_edge) {
        held = vec2(0.0);
        int first = start < 5 ? 0 : start;  // a later run does not use the value, and a stream lacks row 0
        [[unroll]] for (int j = 0; j < 6; j++) held += lowpass[2 * j + 1] * unpack_pair(Y_TYPE, fetch_row(first, 2 - j, true));
        held = snake(held, curve);
    }
    [[unroll]] for (int j = 0; j < 6; j++) v[j] = unpack_pair(Y_TYPE, behind[max(j - 1, 0)]), sums[j] = vec2(0.0);
    [[unroll]] for (int i = 0; i < 5; i++) step(start - 5 + i, behind[5 + i], near_edge);

    int row = start, end = near_edge ? min(start + run, end_row()) : start + run;
    [[dont_unroll]] do {
        uint to = row_address(y, row);
        [[unroll]] for (int i = 0; i < UNROLLED; i++) {
            step(row + i, ahead[i], near_edge);
            if (row + UNROLLED < end) ahead[i] = fetch_row(row, UNROLLED + i + 5, near_edge);
            if (!near_edge || row + i < end) store_pair(to + i * PAIRS, sums[0]);
        }
        row += UNROLLED;
    } while (row < end);
}

int run_start(uint thread) { return first_row() + int(thread / PAIRS) * run; }

void main() {
    int start = run_start(thread_index());
    if (start >= end_row()) return;
    pair = thread_index() % PAIRS;
    curve = make_snake(uintBitsToFloat(weights[weights_at + pair]));
    // Decided for the whole workgroup, or a subgroup at the edge would take both paths in turn.
    uint first_thread = group_index() * THREADS;
    int end = run_start(first_thread + THREADS - 1) + run;
    if (run_start(first_thread) >= 5 && end <= min(clip_rows(y) - 5, end_row())) make_run(start, false);
    else make_run(start, true);
}
