#version 450
// y = ACTIVATION(x)

#define ARGUMENTS float slope;
#include "kernel.glsl"
#include "activation.glsl"

void main() {
    int row;
    uint octet;
    if (find_output(row, octet)) store(row, octet, activate(load(X_TYPE, x, row, octet), slope, octet));
}
