#version 450
// As softmax_channels.comp, but along each channel's whole clip; a maximum or sum fills every row.
// A workgroup takes ACROSS neighbouring vec8s, so that its strided reads still fill cache lines.

#include "kernel.glsl"
#include "softmax.glsl"

layout(constant_id = 11) const uint ACROSS = 4;  // a power of two
const int DOWN = int(THREADS / ACROSS);

shared Vec8 partial[THREADS];

Vec8 combined(Vec8 value, bool maximum) {
    [[unroll]] for (uint distance = ACROSS; distance < THREADS; distance *= 2) {
        barrier();
        partial[gl_LocalInvocationID.x] = value;
        barrier();
        Vec8 other = partial[gl_LocalInvocationID.x ^ distance];
        value = maximum ? larger(value, other) : value + other;
    }
    return value;
}

void main() {
    uint vec8 = group_index() * ACROSS + gl_LocalInvocationID.x % ACROSS;
    int first = int(gl_LocalInvocationID.x / ACROSS), rows = vec8 < vec8s(y) ? end_row() : 0;

    Vec8 peak = splat(LOWEST), sum = ZEROS;
    for (int row = first; row < rows; row += DOWN) peak = larger(peak, load(X_TYPE, x, row, vec8));
    peak = combined(peak, true);
    for (int row = first; row < rows; row += DOWN) sum += term(load(X_TYPE, x, row, vec8), peak);
    sum = combined(sum, false);
    for (int row = first; row < rows; row += DOWN) store(row, vec8, result(load(X_TYPE, x, row, vec8), peak, sum));
}
