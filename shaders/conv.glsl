// What all convolution kernels share. As a matrix product, with columns = (phase, channel):
//   sum[step, column] = sum over taps of leaky(x[step - left + tap * dilation]) . w[tap, :, column]
//   y[step * up - trim + phase, channel] = ACTIVATION(sum * scale + bias) + residual
//
// A step is one row of the product, and gives `up` rows of y, its phases. A workgroup computes one tile of the
// product. The tile's rows, called positions, are every dilation-th step. So a position's taps are always its
// neighbouring positions, and a value that is loaded for one position's tap also serves the next position.
// A snake may take the place of leaky(), of ACTIVATION, or of both.
// weights: bias [columns] in fp32, the output's snake and the input's if any, then w in the kernel's own order

#ifndef CONV_ARGUMENTS
#define CONV_ARGUMENTS
#endif
#define ARGUMENTS \
    int dilation, left, up, trim; float input_slope, slope, scale, terms_scale; \
    uint residual_at, gate_at, others_at[2], kept_at; CONV_ARGUMENTS
#include "kernel.glsl"
#include "activation.glsl"
#include "host.glsl"

layout(constant_id = 10) const uint TAPS = 3;
layout(constant_id = 6) const bool SNAKE = false;  // in place of an ACTIVATION
layout(constant_id = 67) const bool MAY_ADD = true;  // there is a residual, unless residual_at is ABSENT
// The residual is added before the snake, and that sum is stored too, at kept_at.
layout(constant_id = 61) const bool KEEPS_SUM = false;
// sum * scale + bias is multiplied by one fp32 value for each row, at gate_at.
layout(constant_id = 62) const bool GATED = false;
layout(constant_id = 63) const bool TO_HOST = false;  // y has one channel, and goes to the host

layout(constant_id = 8) const bool LEAKY_INPUT = true;
layout(constant_id = 9) const bool SNAKE_INPUT = false;  // for the matrix kernels alone

// Integer division is slow. Each of these lets the compiler drop some.
layout(constant_id = 7) const bool UPSAMPLES = true;
layout(constant_id = 64) const bool ONE_ACROSS = false;  // a tile has all columns
layout(constant_id = 65) const bool DILATES = true;
#define dilation (DILATES ? dilation : 1)

const uint ABSENT = 0xffffffffu;  // as an address

uint phases() { return UPSAMPLES ? uint(up) : 1; }
uint column_vec8s() { return phases() * vec8s(y); }
uint input_snake_at() { return column_vec8s() + (SNAKE ? 2 * vec8s(y) : 0); }  // in vec8s
uint w_start() { return weights_at + 2 * (input_snake_at() + (SNAKE_INPUT ? 2 * vec8s(x) : 0)); }

Vec8 input_snake[2];

// Starts reading the input snake's parameters for a vec8 of x.
void prefetch_snake(uint vec8) {
    uint at = input_snake_at() + 2 * min(vec8, vec8s(x) - 1);
    if (SNAKE_INPUT) input_snake = Vec8[](parameter(at), parameter(at + 1));
}

Vec8 activate_input(Vec8 value) {
    return SNAKE_INPUT ? snake(value, input_snake[0], input_snake[1]) : LEAKY_INPUT ? leaky(value, input_slope) : value;
}

Vec8 activate_input(Stored stored) { return activate_input(unpack(X_TYPE, stored)); }

// This workgroup's first step and column vec8, or false if it has no rows.
// Neighbouring workgroups take different columns of the same rows, so they find their input in the cache.
bool find_tile(uint positions, uint tile_vec8s, out int step, out uint column) {
    uint across = ONE_ACROSS ? 1 : (column_vec8s() + tile_vec8s - 1) / tile_vec8s, tile = group_index() / across;
    step = int(uint(first_row() + trim) / phases() + tile + tile / uint(dilation) * dilation * (positions - 1));
    column = (group_index() - tile * across) * tile_vec8s;
    return step * int(phases()) - trim < end_row();
}

// An invocation writes one vec8 of columns at several positions. This holds what is the same for all of them.
struct Column {
    uint vec8;  // in y
    int row;     // of the first position, counted from first_row()
    uint rows;   // that are wanted
    uint at;     // of the first position, counted from y.at
    Vec8 bias, snake[2];
} own;

void find_column(int step, uint column) {
    own.rows = column < column_vec8s() ? max(end_row() - first_row(), 0) : 0;
    column = min(column, column_vec8s() - 1);
    uint phase = UPSAMPLES ? column / vec8s(y) : 0;
    int row = step * int(phases()) - trim + int(phase);
    own.vec8 = column - phase * vec8s(y);
    own.row = row - first_row();
    own.at = address(Y_TYPE, like_output(0), row, own.vec8);
    own.bias = parameter(column);
    uint snake_at = column_vec8s() + 2 * own.vec8;
    if (SNAKE) own.snake = Vec8[](parameter(snake_at), parameter(snake_at + 1));
}

// Positions count from the one that find_column() was given.
uint own_row(uint position) { return own.row + position * (dilation * phases()); }
bool wanted(uint position) { return own_row(position) < own.rows; }
uint offset(uint position) { return own.at + position * (dilation * phases() * row_pitch(Y_TYPE, y)); }

Stored fetch_residual(uint position) {
    if (!MAY_ADD || residual_at == ABSENT || !wanted(position)) return NOTHING;
    return fetch(Y_TYPE, residual_at + offset(position));
}

float gate(uint position) {
    int row = first_row() + int(wanted(position) ? own_row(position) : 0);
    return uintBitsToFloat(arena_in[address(F32, like_output(gate_at, 1), row, 0)].x);
}

// The epilogue: turns a position's sum into its output, and stores that.
void finish(uint position, Vec8 sum, Stored residual) {
    sum = sum * scale + own.bias;
    if (GATED) sum *= gate(position);
    if (MAY_ADD && KEEPS_SUM) sum += unpack(Y_TYPE, residual);
    if (KEEPS_SUM && wanted(position)) store(kept_at + offset(position), sum);
    sum = SNAKE ? snake(sum, own.snake[0], own.snake[1]) : activate(sum, slope, own.vec8);
    if (MAY_ADD && !KEEPS_SUM) sum += unpack(Y_TYPE, residual);
    if (!wanted(position)) return;
    if (TO_HOST) emit(first_row() + int(own_row(position)), 0, sum[0][0]);
    else store(y.at + offset(position), sum);
}
