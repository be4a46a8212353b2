#version 450
// Rotary positions. In each head, channels i and i + size / 2 are turned as a point in the plane, by an angle
// that depends on i and on the row's place in its segment.
// weights: [period, (cos, sin), size / 2]

#define ARGUMENTS uint period, half_vec8s;
#include "kernel.glsl"

void main() {
    int row;
    uint vec8;
    if (!find_output(row, vec8)) return;
    bool upper = vec8 / half_vec8s % 2 == 1;
    Vec8 own = load(X_TYPE, x, row, vec8);
    Vec8 partner = load(X_TYPE, x, row, upper ? vec8 - half_vec8s : vec8 + half_vec8s) * (upper ? 1.0 : -1.0);
    uint at = row % period * 2 * half_vec8s + vec8 % half_vec8s;
    store(row, vec8, matrixCompMult(own, parameter(at)) + matrixCompMult(partner, parameter(at + half_vec8s)));
}
