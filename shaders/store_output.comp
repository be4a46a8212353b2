#version 450
// host[row, channel] = x[row, channel], as fp32. One invocation per value.

#include "kernel.glsl"
#include "host.glsl"

void main() {
    int row = first_row() + int(thread_index() / y.channels);
    uint channel = thread_index() % y.channels;
    if (row >= end_row()) return;
    emit(row, channel, load(X_TYPE, x, row, channel / 8)[channel / 4 % 2][channel % 4]);
}
