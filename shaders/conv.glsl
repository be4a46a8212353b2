// What all convolution kernels share. As a matrix product, with columns = (phase, channel):
//   sum[step, column] = sum over taps of leaky(x[step - left + tap * dilation]) . w[tap, :, column]
//   y[step * up - trim + phase, channel] = ACTIVATION(sum * scale + bias) + residual
//
// A tile takes every dilation-th step. Its taps are then neighbouring positions whatever the dilation,
// so a value that is loaded for one tap serves the next position's tap too.
// A snake may take the place of leaky(), of ACTIVATION, or of both. The constants below say what else may join.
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
layout(constant_id = 67) const bool MAY_ADD = true;          // a residual, at residual_at
layout(constant_id = 61) const bool RESIDUAL_FIRST = false;  // so that the snake acts on it too
layout(constant_id = 66) const bool MAY_KEEP = false;        // what the snake takes is stored too, at kept_at
layout(constant_id = 62) const bool GATED = false;           // by one fp32 value for each row, before all else
layout(constant_id = 63) const bool TO_HOST = false;         // for a y of one channel

layout(constant_id = 8) const bool LEAKY_INPUT = true;
layout(constant_id = 9) const bool SNAKE_INPUT = false;

// What spares divisions.
layout(constant_id = 7) const bool UPSAMPLES = true;
layout(constant_id = 64) const bool ONE_ACROSS = false;  // a tile has all columns
layout(constant_id = 65) const bool DILATES = true;
#define dilation (DILATES ? dilation : 1)

const uint ABSENT = 0xffffffffu;  // as an address

uint phases() { return UPSAMPLES ? uint(up) : 1; }
uint column_octets() { return phases() * octets(y); }
uint input_snake_at() { return column_octets() + (SNAKE ? 2 * octets(y) : 0); }  // in octets
uint kernel_at() { return weights_at + 2 * (input_snake_at() + (SNAKE_INPUT ? 2 * octets(x) : 0)); }

Octet input_snake[2];

// Starts reading what entering() needs for an octet of x.
void prefetch_snake(uint octet) {
    uint at = input_snake_at() + 2 * min(octet, octets(x) - 1);
    if (SNAKE_INPUT) input_snake = Octet[](parameter(at), parameter(at + 1));
}

Octet entering(Stored stored) {
    Octet value = widen(X_TYPE, stored);
    return SNAKE_INPUT ? snake(value, input_snake[0], input_snake[1]) : LEAKY_INPUT ? leaky(value, input_slope) : value;
}

// This workgroup's first step and column octet, or false if it has no rows.
// Column tiles vary fastest: neighbours share their input.
bool find_tile(uint positions, uint tile_octets, out int step, out uint column) {
    uint across = ONE_ACROSS ? 1 : (column_octets() + tile_octets - 1) / tile_octets, tile = group_index() / across;
    step = int(uint(first_row() + trim) / phases() + tile + tile / uint(dilation) * dilation * (positions - 1));
    column = (group_index() - tile * across) * tile_octets;
    return step * int(phases()) - trim < end_row();
}

// An invocation finishes one column octet, at several positions. What those share is worked out once.
struct Column {
    uint octet;  // in y
    int row;     // of the first position, counted from first_row()
    uint rows;   // that are wanted
    uint at;     // of the first position, counted from y.at
    Octet bias, snake[2];
} own;

void find_column(int step, uint column) {
    own.rows = column < column_octets() ? max(end_row() - first_row(), 0) : 0;
    column = min(column, column_octets() - 1);
    uint phase = UPSAMPLES ? column / octets(y) : 0;
    int row = step * int(phases()) - trim + int(phase);
    own.octet = column - phase * octets(y);
    own.row = row - first_row();
    own.at = address(Y_TYPE, like_output(0), row, own.octet);
    own.bias = parameter(column);
    uint snake_at = column_octets() + 2 * own.octet;
    if (SNAKE) own.snake = Octet[](parameter(snake_at), parameter(snake_at + 1));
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
    return uintBitsToFloat(arena_in[address(F32, Tensor(gate_at, y.rate, y.extra, 1), row, 0)].x);
}

void finish(uint position, Octet sum, Stored residual) {
    sum = sum * scale + own.bias;
    if (GATED) sum *= gate(position);
    if (MAY_ADD && RESIDUAL_FIRST) sum += widen(Y_TYPE, residual);
    if (MAY_KEEP && kept_at != ABSENT && wanted(position)) store(kept_at + offset(position), sum);
    sum = SNAKE ? snake(sum, own.snake[0], own.snake[1]) : activate(sum, slope, own.octet);
    if (MAY_ADD && !RESIDUAL_FIRST) sum += widen(Y_TYPE, residual);
    if (!wanted(position)) return;
    if (TO_HOST) emit(first_row() + int(own_row(position)), 0, sum[0][0]);
    else store(y.at + offset(position), sum);
}
