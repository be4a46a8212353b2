#version 450
// From a row of x with each bin's real part and then its imaginary part, to its magnitude and then its phase.
// One invocation per pair of channels.

#include "kernel.glsl"
#include "values.glsl"

float polar(int row, uint channel) {
    uint bins = y.channels / 2;
    vec2 bin = vec2(value_at(x, row, channel % bins), value_at(x, row, bins + channel % bins));
    if (channel < bins) return length(bin);
    // atan() is undefined at the origin, and drivers differ on the sign of pi.
    return bin.y != 0.0 ? atan(bin.y, bin.x) : bin.x < 0.0 ? radians(180.0) : 0.0;
}

void main() {
    uint pair = thread_index() % (4 * vec8s(y));
    int row = first_row() + int(thread_index() / (4 * vec8s(y)));
    if (row >= end_row()) return;
    store_pair(pair_address(Y_TYPE, y, row, pair), vec2(polar(row, 2 * pair), polar(row, 2 * pair + 1)));
}
