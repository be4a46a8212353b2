#version 450
// y = x OPERATOR other. Either operand may be a constant in the weights or a per-clip vector,
// and may have a single channel.

#define ARGUMENTS Tensor other;
#include "kernel.glsl"

const uint ADD = 0, SUB = 1, MUL = 2, DIV = 3, MIN = 4;
const uint CONSTANT = 3;  // in place of a storage type
layout(constant_id = 10) const uint OPERATOR = ADD;
layout(constant_id = 11) const uint OTHER_TYPE = F32;
layout(constant_id = 12) const bool X_PER_CLIP = false;
layout(constant_id = 13) const bool OTHER_PER_CLIP = false;

Vec8 operand(uint type, Tensor tensor, int row, uint vec8) {
    bool single = tensor.channels == 1;
    if (single) vec8 = 0;
    Vec8 value = type == CONSTANT ? parameter(vec8) : load(type, tensor, row, vec8);
    return single ? splat(value[0][0]) : value;
}

vec4 combine(vec4 a, vec4 b) {
    switch (OPERATOR) {
        case ADD: return a + b;
        case SUB: return a - b;
        case MUL: return a * b;
        case DIV: return a / b;
    }
    return mix(a, b, lessThan(b, a));  // unlike min(), keeps a NaN in a
}

void main() {
    int row;
    uint vec8;
    if (!find_output(row, vec8)) return;
    Vec8 a = operand(X_TYPE, x, X_PER_CLIP ? 0 : row, vec8);
    Vec8 b = operand(OTHER_TYPE, other, OTHER_PER_CLIP ? 0 : row, vec8);
    store(row, vec8, padded(Vec8(combine(a[0], b[0]), combine(a[1], b[1])), y, vec8, 0.0));
}
