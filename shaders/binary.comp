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

Octet operand(uint type, Tensor tensor, int row, uint octet) {
    bool single = tensor.channels == 1;
    if (single) octet = 0;
    Octet value = type == CONSTANT ? parameter(octet) : load(type, tensor, row, octet);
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
    uint octet;
    if (!find_output(row, octet)) return;
    Octet a = operand(X_TYPE, x, X_PER_CLIP ? 0 : row, octet);
    Octet b = operand(OTHER_TYPE, other, OTHER_PER_CLIP ? 0 : row, octet);
    store(row, octet, padded(Octet(combine(a[0], b[0]), combine(a[1], b[1])), y, octet, 0.0));
}
