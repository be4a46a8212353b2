#version 450
// y = noise, or with ADDS y = signal + depth * noise, which is the same for all channels of a row.
// The noise is standard normal: a hash of the stream, the frame's two keys in x and the row's phase, then Box-Muller.

#define ARGUMENTS uint input_rows, stream, signal_at, depth_at;
#include "kernel.glsl"
#include "inputs.glsl"
#include "sine.glsl"

layout(constant_id = 10) const bool ADDS = false;

// MurmurHash3's finaliser, after an offset so that zero does not stay zero.
uint hashed(uint word) {
    word += 0x9e3779b9u;
    word = (word ^ word >> 16) * 0x85ebca6bu;
    word = (word ^ word >> 13) * 0xc2b2ae35u;
    return word ^ word >> 16;
}

float noise(int row) {
    int up = y.rate / x.rate;
    uint state = hashed(stream);
    [[unroll]] for (uint key = 0; key < 2; key++) state = hashed(state ^ input_word(row / up, key));
    state = hashed(state ^ uint(row % up));
    float chance = (float(state >> 9) + 0.5) / 8388608.0, half_turns = float(hashed(state) >> 8) / 8388608.0;
    // Just below 1, log() may err to the wrong side of zero.
    return sqrt(max(-2.0 * log(chance), 0.0)) * sin_half_turns(vec4(half_turns)).x;
}

void main() {
    int row;
    uint vec8;
    if (!find_output(row, vec8)) return;
    Vec8 signal = ADDS ? load(Y_TYPE, like_output(signal_at), row, vec8) : ZEROS;
    Vec8 depth = ADDS ? load(Y_TYPE, like_output(depth_at), row, vec8) : splat(1.0);
    store(row, vec8, signal + depth * noise(row));
}
