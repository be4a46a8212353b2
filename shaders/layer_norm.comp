#version 450
// y = (v - mean(v)) / sqrt(variance(v) + epsilon) * gain + bias over each row,
// where v is x, or with TAPS > 0 a per-channel filter of x plus its own bias.
// weights: gain and bias for each variant, then the filter's bias and its [TAPS] rows, each [channels]

#define ARGUMENTS float epsilon; uint variants, choice_at;
#include "kernel.glsl"
#include "filter.glsl"
#include "row_reduce.glsl"

layout(constant_id = 11) const uint HELD = 1;  // vec8s per invocation, kept in registers
layout(constant_id = 12) const bool CENTRED = true;  // false takes the mean as zero, as an RMS norm does

uint variant(int row) {
    if (variants == 1) return 0;
    float choice = load(F32, like_output(choice_at, 1), min(row, end_row() - 1), 0)[0][0];
    return clamp(int(choice), 0, int(variants) - 1);
}

void main() {
    int row;
    uint lane, width = vec8s(y);
    if (!find_row(row, lane)) return;
    uint gain_at = 2 * variant(row) * width, filter_at = 2 * variants * width;

    // No branch lies between the reads, so that the compiler can overlap them.
    Vec8 v[HELD], gain[HELD], bias[HELD];
    float sum = 0.0, squares = 0.0;
    [[unroll]] for (uint i = 0; i < HELD; i++) {
        uint vec8 = min(lane + i * LANES, width - 1);
        gain[i] = parameter(gain_at + vec8), bias[i] = parameter(gain_at + width + vec8);
        if (TAPS == 0) v[i] = load_input(row, vec8);
        else v[i] = filtered(row - TAPS / 2, 1, vec8, filter_at + width, width) + parameter(filter_at + vec8);
    }
    [[unroll]] for (uint i = 0; i < HELD; i++) sum += total(padded(v[i], y, lane + i * LANES, 0.0));
    float mean = CENTRED ? row_sum(sum) / float(y.channels) : 0.0;
    [[unroll]] for (uint i = 0; i < HELD; i++) {
        v[i] = padded(v[i] - mean, y, lane + i * LANES, 0.0);
        squares += total(matrixCompMult(v[i], v[i]));
    }
    float scale = inversesqrt(row_sum(squares) / float(y.channels) + epsilon);
    [[unroll]] for (uint i = 0; i < HELD; i++) {
        uint vec8 = lane + i * LANES;
        if (vec8 < width && row < end_row()) store(row, vec8, matrixCompMult(v[i] * scale, gain[i]) + bias[i]);
    }
}
