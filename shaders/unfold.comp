#version 450
// y[row, tap * x.channels + channel] = x[row * down - left + tap * dilation, channel]
// A strided convolution is this followed by a matrix product. One invocation per pair of y's channels.

#define ARGUMENTS int dilation, left, down;
#include "kernel.glsl"
#include "values.glsl"

float gathered(int row, uint column) {
    int source = row * down - left + int(column / x.channels) * dilation;
    return column < y.channels && find_input(source, 0) ? value_at(x, source, column % x.channels) : 0.0;
}

void main() {
    uint pair = thread_index() % (4 * vec8s(y));
    int row = first_row() + int(thread_index() / (4 * vec8s(y)));
    if (row >= end_row()) return;
    store_pair(pair_address(Y_TYPE, y, row, pair), vec2(gathered(row, 2 * pair), gathered(row, 2 * pair + 1)));
}
