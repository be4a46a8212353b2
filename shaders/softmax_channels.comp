#version 450
// y = exp(x - max(x)) / sum(exp(x - max(x))) within each row, or its log, maximum or sum.
// A row of up to LANES * HELD vec8s is read once and kept in registers; a longer one is read again.

#include "kernel.glsl"
#include "row_reduce.glsl"
#include "softmax.glsl"

layout(constant_id = 11) const uint HELD = 1;
layout(constant_id = 12) const bool FITS = true;
const bool KEEPS_TERMS = FITS && RESULT == SOFTMAX;  // which halves the calls to exp()

int row;
Vec8 held[HELD];

// What lies beyond the last channel adds nothing to the maximum or the sum.
void read(uint first) {
    [[unroll]] for (uint i = 0; i < HELD; i++) held[i] = load_input(row, first + i * LANES);
    if (8 * (first + (HELD - 1) * LANES + 1) <= x.channels) return;
    [[unroll]] for (uint i = 0; i < HELD; i++) held[i] = padded(held[i], x, first + i * LANES, RESULT == SUM ? 0.0 : LOWEST);
}

void main() {
    uint lane;
    if (!find_row(row, lane)) return;
    uint stride = LANES * HELD, width = FITS ? stride : vec8s(x);

    Vec8 peaks = splat(LOWEST), sums = ZEROS;
    for (uint first = 0; first < width; first += stride) {
        read(first + lane);
        [[unroll]] for (uint i = 0; i < HELD; i++) peaks = larger(peaks, held[i]);
    }
    vec4 most = max(peaks[0], peaks[1]);
    Vec8 peak = splat(row_max(max(max(most.x, most.y), max(most.z, most.w))));
    for (uint first = 0; first < width; first += stride) {
        if (!FITS) read(first + lane);
        [[unroll]] for (uint i = 0; i < HELD; i++) {
            Vec8 value = term(held[i], peak);
            sums += value;
            if (KEEPS_TERMS) held[i] = value;
        }
    }
    Vec8 sum = splat(row_sum(total(sums)));

    if (row >= end_row()) return;
    for (uint first = 0; first < width; first += stride) {
        if (!FITS) read(first + lane);
        [[unroll]] for (uint i = 0; i < HELD; i++) {
            uint vec8 = first + lane + i * LANES;
            Vec8 value = KEEPS_TERMS ? held[i] * (1.0 / sum[0][0]) : result(held[i], peak, sum);
            if (vec8 < vec8s(y)) store(row, vec8, padded(value, y, vec8, 0.0));
        }
    }
}
