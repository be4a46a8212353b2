#version 450
// y = window * the inverse real DFT of min(x, limit) * exp(i * phase), for each row of HALF + 1 bins.
// The phase has x's shape and type. A workgroup takes one row, as a complex FFT of HALF points whose
// results are pairs of samples. Its passes are Stockham's, so nothing needs reordering.
// weights: exp(2 pi i n / size) for n < size, then window / size, padded to whole vec8s

#define ARGUMENTS float limit; uint phase_at;
#include "kernel.glsl"
#include "sine.glsl"
#include "values.glsl"

layout(constant_id = 10) const uint HALF = 512;
layout(constant_id = 11) const uint RADICES = 0x888;  // HALF's factors, as hexadecimal digits

const uint HELD = (HALF + THREADS - 1) / THREADS;

shared vec2 points[HALF];
vec2 held[HELD];

uint own_point(uint i) { return min(gl_LocalInvocationID.x + i * THREADS, HALF - 1); }
vec2 root(uint n) { return weight_pairs[2 * weights_at + n]; }
vec2 times(vec2 a, vec2 b) { return a.x * b + a.y * vec2(-b.y, b.x); }

vec2 both_bins(Tensor tensor, int row, uint k) { return vec2(value_at(tensor, row, k), value_at(tensor, row, HALF - k)); }

// The even samples' spectrum plus i times the odd ones'. A real signal has no imaginary DC or Nyquist.
vec2 first_point(int row, uint k) {
    vec2 size = both_bins(x, row, k);
    size = mix(size, vec2(limit), lessThan(vec2(limit), size));  // unlike min(), keeps a NaN
    vec2 half_turns = both_bins(Tensor(phase_at, x.rate, x.extra, x.channels, x.gap), row, k) * INVERSE_PI;
    vec4 bins = size.xxyy * sin_half_turns(half_turns.xxyy + vec4(0.5, 0.0, 0.5, 0.0));
    bins.yw *= k == 0 ? vec2(0.0) : vec2(1.0, -1.0);
    vec2 odd = times(root(k), bins.xy - bins.zw);
    return bins.xy + bins.zw + vec2(-odd.y, odd.x);
}

// Joins transforms of `done` points into ones of `radix` times as many.
void pass(uint done, uint radix) {
    [[unroll]] for (uint i = 0; i < HELD; i++) {
        if (gl_LocalInvocationID.x + i * THREADS < HALF) points[own_point(i)] = held[i];
    }
    barrier();
    [[unroll]] for (uint i = 0; i < HELD; i++) {
        uint point = own_point(i), length = done * radix, first = point / length * done + point % done;
        vec2 turn = root(point % length * (2 * HALF / length));
        held[i] = points[first + HALF - HALF / radix];
        [[unroll]] for (uint r = radix - 1; r > 0; r--) {
            held[i] = times(held[i], turn) + points[first + (r - 1) * (HALF / radix)];
        }
    }
    barrier();
}

void main() {
    int row = first_row() + int(group_index());
    if (row >= end_row()) return;
    [[unroll]] for (uint i = 0; i < HELD; i++) held[i] = first_point(row, own_point(i));
    uint done = 1;
    [[unroll]] for (uint digit = 0; digit < 8; digit++) {
        uint radix = RADICES >> 4 * digit & 15;
        if (radix > 0) pass(done, radix), done *= radix;
    }
    // THREADS is a multiple of four, so the same invocations reach the padding, whose window is zero.
    [[unroll]] for (uint i = 0; i < HELD; i++) {
        uint pair = gl_LocalInvocationID.x + i * THREADS;
        if (pair < 4 * vec8s(y)) store_pair(pair_address(Y_TYPE, y, row, pair), held[i] * root(2 * HALF + pair));
    }
}
