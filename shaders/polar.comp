#version 450
// y = [m * cos(phase), m * sin(phase)] side by side, each padded to whole octets, where m = min(x, limit).
// The phase has x's shape and type. One invocation per octet of x.

#define ARGUMENTS float limit; uint phase_at;
#include "kernel.glsl"
#include "sine.glsl"

void main() {
    int row = first_row() + int(thread_index() / octets(x));
    uint octet = thread_index() % octets(x);
    if (row >= end_row()) return;
    Octet magnitude = load(X_TYPE, x, row, octet), real, imaginary;
    Octet half_turns = load(X_TYPE, Tensor(phase_at, x.rate, x.extra, x.channels), row, octet) * INVERSE_PI;
    [[unroll]] for (uint i = 0; i < 2; i++) {
        vec4 m = mix(magnitude[i], vec4(limit), lessThan(vec4(limit), magnitude[i]));  // unlike min(), keeps a NaN
        real[i] = m * sin_half_turns(half_turns[i] + 0.5);
        imaginary[i] = m * sin_half_turns(half_turns[i]);
    }
    store(row, octet, real);
    store(row, octets(x) + octet, imaginary);
}
