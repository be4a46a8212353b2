#version 450
// y = x + sin(alpha * x)^2 * inv_beta
// weights: [channels / 2] of (alpha / pi for both channels, inv_beta for both)

#include "kernel.glsl"
#include "sine.glsl"

void main() {
    int row;
    uint octet;
    if (!find_output(row, octet)) return;
    store(row, octet, snake(load(X_TYPE, x, row, octet), parameter(2 * octet), parameter(2 * octet + 1)));
}
