#version 450
// y = x + sin(alpha * x)^2 * inv_beta
// weights: [channels / 2] of (alpha / pi for both channels, inv_beta for both)

#include "kernel.glsl"
#include "sine.glsl"

vec4 snake(vec4 v, Octet pairs) {
    return vec4(snake(v.xy, make_snake(pairs[0])), snake(v.zw, make_snake(pairs[1])));
}

void main() {
    int row;
    uint octet;
    if (!find_output(row, octet)) return;
    Octet v = load(X_TYPE, x, row, octet);
    store(row, octet, Octet(snake(v[0], parameter(2 * octet)), snake(v[1], parameter(2 * octet + 1))));
}
