#version 450
// y = x + sin(alpha * x)^2 * inv_beta
// weights: [channels / 2] of (alpha / pi for both channels, inv_beta for both)

#include "kernel.glsl"
#include "sine.glsl"

// Rows per invocation: they share the parameters, and their reads overlap.
const int ROWS = 2;

void main() {
    int first = first_row() + int(thread_index() / octets(y)) * ROWS;
    uint octet = thread_index() % octets(y);
    if (first >= end_row()) return;
    Octet v[ROWS];
    [[unroll]] for (int r = 0; r < ROWS; r++) v[r] = load(X_TYPE, x, min(first + r, end_row() - 1), octet);
    [[unroll]] for (uint part = 0; part < 2; part++) {
        Octet pairs = parameter(2 * octet + part);
        Snake low = make_snake(pairs[0]), high = make_snake(pairs[1]);
        [[unroll]] for (int r = 0; r < ROWS; r++) {
            v[r][part] = vec4(snake(v[r][part].xy, low), snake(v[r][part].zw, high));
        }
    }
    [[unroll]] for (int r = 0; r < ROWS; r++) {
        if (first + r < end_row()) store(first + r, octet, v[r]);
    }
}
