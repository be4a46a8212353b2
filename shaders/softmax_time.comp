#version 450
// As softmax_channels.comp, but along each channel's whole clip; a maximum or sum fills every row.
// A workgroup takes ACROSS neighbouring octets, so that its strided reads still fill cache lines.

#include "kernel.glsl"
#include "softmax.glsl"

layout(constant_id = 11) const uint ACROSS = 4;  // a power of two
const int DOWN = int(THREADS / ACROSS);

shared Octet partial[THREADS];

Octet combined(Octet value, bool maximum) {
    [[unroll]] for (uint distance = ACROSS; distance < THREADS; distance *= 2) {
        barrier();
        partial[gl_LocalInvocationID.x] = value;
        barrier();
        Octet other = partial[gl_LocalInvocationID.x ^ distance];
        value = maximum ? larger(value, other) : value + other;
    }
    return value;
}

void main() {
    uint octet = group_index() * ACROSS + gl_LocalInvocationID.x % ACROSS;
    int first = int(gl_LocalInvocationID.x / ACROSS), rows = octet < octets(y) ? end_row() : 0;

    Octet peak = splat(LOWEST), sum = ZEROS;
    for (int row = first; row < rows; row += DOWN) peak = larger(peak, load(X_TYPE, x, row, octet));
    peak = combined(peak, true);
    for (int row = first; row < rows; row += DOWN) sum += term(load(X_TYPE, x, row, octet), peak);
    sum = combined(sum, false);
    for (int row = first; row < rows; row += DOWN) store(row, octet, result(load(X_TYPE, x, row, octet), peak, sum));
}
