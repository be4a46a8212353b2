// What both convolution kernels share. As a matrix product, with columns = (phase, channel):
//   sum[step, column] = sum over taps of leaky(x[step - left + tap * dilation]) . w[tap, :, column]
//   y[step * up - trim + phase, channel] = ACTIVATION(sum * scale + bias) + residual
//
// A tile takes every dilation-th step. Its taps are then neighbouring positions whatever the dilation,
// so a value that is loaded for one tap serves the next position's tap too.
// weights: bias [columns] in fp32, a snake's parameters if that is the activation, then w in the kernel's own order

#define ARGUMENTS int dilation, left, up, trim; float input_slope, slope, scale; uint residual_at;
#include "kernel.glsl"
#include "activation.glsl"

layout(constant_id = 10) const uint TAPS = 3;
layout(constant_id = 6) const bool SNAKE = false;  // in place of an ACTIVATION
layout(constant_id = 61) const bool RESIDUAL_FIRST = false;  // so that the snake acts on it too

const uint NO_RESIDUAL = 0xffffffffu;

uint column_octets() { return up * octets(y); }
uint kernel_at() { return weights_at + 2 * column_octets() + (SNAKE ? 4 * octets(y) : 0); }
int end_step() { return (end_row() - 1 + trim) / up + 1; }

// This workgroup's first step and column octet. Column tiles vary fastest: neighbours share their input.
void find_tile(uint positions, uint tile_octets, out int step, out uint column) {
    uint across = (column_octets() + tile_octets - 1) / tile_octets;
    int tile = int(group_index() / across);
    step = (first_row() + trim) / up + tile / dilation * dilation * int(positions) + tile % dilation;
    column = group_index() % across * tile_octets;
}

// Where an octet of sums belongs in y.
struct Target {
    int row;
    uint octet;
    bool wanted;
};

Target target(int step, uint column) {
    int row = step * up - trim + int(column / octets(y));
    return Target(row, column % octets(y), column < column_octets() && row >= first_row() && row < end_row());
}

Stored fetch_residual(Target to) {
    if (residual_at == NO_RESIDUAL || !to.wanted) return Stored(uvec4(0), uvec4(0));
    return fetch(Y_TYPE, like_output(residual_at), to.row, to.octet);
}

void finish(Target to, uint column, Octet sum, Stored residual) {
    if (!to.wanted) return;
    sum = sum * scale + parameter(column);
    if (RESIDUAL_FIRST) sum += widen(Y_TYPE, residual);
    sum = SNAKE ? snake(sum, column_octets() + 2 * to.octet) : activate(sum, slope, to.octet);
    store(to.row, to.octet, RESIDUAL_FIRST ? sum : sum + widen(Y_TYPE, residual));
}
