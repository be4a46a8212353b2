#version 450
// y = x + sin(alpha * x)^2 * inv_beta
// weights: [channels / 2] of (alpha / pi for both channels, inv_beta for both)

#include "kernel.glsl"
#include "sine.glsl"

void main() {
    int row;
    uint vec8;
    if (!find_output(row, vec8)) return;
    store(row, vec8, snake(load(X_TYPE, x, row, vec8), parameter(2 * vec8), parameter(2 * vec8 + 1)));
}
