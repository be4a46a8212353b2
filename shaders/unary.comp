#version 450
// y = ACTIVATION(x)

#define ARGUMENTS float slope;
#include "kernel.glsl"
#include "activation.glsl"

void main() {
    int row;
    uint vec8;
    if (find_output(row, vec8)) store(row, vec8, activate(load(X_TYPE, x, row, vec8), slope, vec8));
}
