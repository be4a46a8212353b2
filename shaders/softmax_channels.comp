#version 450
// y = exp(x - max(x)) / sum(exp(x - max(x))) within each row, or its log, maximum or sum.
// A row of up to LANES * HELD octets is read once and kept in registers; a longer one is read again.

#include "kernel.glsl"
#include "row_reduce.glsl"
#include "softmax.glsl"

layout(constant_id = 11) const uint HELD = 1;
layout(constant_id = 12) const bool FITS = true;
const bool KEEPS_TERMS = FITS && RESULT == SOFTMAX;  // which halves the calls to exp()

int row;
Octet held[HELD];

// What lies beyond the last channel adds nothing to the maximum or the sum.
void read(uint first) {
    [[unroll]] for (uint i = 0; i < HELD; i++) held[i] = load_input(row, first + i * LANES);
    if (8 * (first + (HELD - 1) * LANES + 1) <= x.channels) return;
    [[unroll]] for (uint i = 0; i < HELD; i++) held[i] = padded(held[i], x, first + i * LANES, RESULT == SUM ? 0.0 : LOWEST);
}

void main() {
    uint lane;
    if (!find_row(row, lane)) return;
    uint stride = LANES * HELD, width = FITS ? stride : octets(x);

    Octet peaks = splat(LOWEST), sums = ZEROS;
    for (uint first = 0; first < width; first += stride) {
        read(first + lane);
        [[unroll]] for (uint i = 0; i < HELD; i++) peaks = larger(peaks, held[i]);
    }
    vec4 most = max(peaks[0], peaks[1]);
    Octet peak = splat(row_max(max(max(most.x, most.y), max(most.z, most.w))));
    for (uint first = 0; first < width; first += stride) {
        if (!FITS) read(first + lane);
        [[unroll]] for (uint i = 0; i < HELD; i++) {
            Octet value = term(held[i], peak);
            sums += value;
            if (KEEPS_TERMS) held[i] = value;
        }
    }
    Octet sum = splat(row_sum(total(sums)));

    if (row >= end_row()) return;
    for (uint first = 0; first < width; first += stride) {
        if (!FITS) read(first + lane);
        [[unroll]] for (uint i = 0; i < HELD; i++) {
            uint octet = first + lane + i * LANES;
            Octet value = KEEPS_TERMS ? held[i] * (1.0 / sum[0][0]) : result(held[i], peak, sum);
            if (octet < octets(y)) store(row, octet, padded(value, y, octet, 0.0));
        }
    }
}
