#version 450
// y = (x + one or two more tensors) * scale

#define ARGUMENTS float scale; uint others_at[2];
#include "kernel.glsl"

layout(constant_id = 10) const uint OTHERS = 2;

void main() {
    int row;
    uint vec8;
    if (!find_output(row, vec8)) return;
    Vec8 sum = load(X_TYPE, x, row, vec8);
    [[unroll]] for (uint i = 0; i < OTHERS; i++) sum += load(X_TYPE, like_output(others_at[i]), row, vec8);
    store(row, vec8, sum * scale);
}
