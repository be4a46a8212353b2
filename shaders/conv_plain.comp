#version 450
// The convolution of conv.glsl with fp32 multiply-adds: for fp32, and for GPUs without matrix units.
// An invocation sums RUN neighbouring positions of one column vec8. Input and weights come through shared
// memory a block of channels at a time.
// w: [input channels, TAPS, columns], of x's type

#define LATE_GAIN
#include "conv.glsl"

layout(constant_id = 11) const uint RUN = 8;     // a multiple of 4
layout(constant_id = 12) const uint ACROSS = 8;  // column vec8s per workgroup
// Split-K: up to 8 invocations share the input channels, which fills the GPU on short clips.
layout(constant_id = 13) const uint DEEP = 1;
layout(constant_id = 14) const uint BLOCK = 1;              // input vec8s between barriers; divides THREADS
layout(constant_id = 15) const bool STAGES_WEIGHTS = true;  // in shared memory, unless there are too many taps
layout(constant_id = 16) const bool PAIRED = false;         // Karatsuba's products, as in conv_matrix_product.glsl
// Each block is read into registers while the one before it is multiplied. Small register files lack the room.
layout(constant_id = 17) const bool PREFETCHES = true;

const uint LAYER = THREADS / DEEP, POSITIONS = LAYER / ACROSS * RUN;
const uint LOADED = (RUN + TAPS + 2) / 4;  // vectors of positions that one run reads
const uint PITCH = (POSITIONS - RUN) / 4 + LOADED;
const uint SWEEP = THREADS / BLOCK, FETCHES = (PITCH + SWEEP - 1) / SWEEP;
const uint W_PARTS = X_TYPE == F32 ? 2 : 1;  // 16-byte vectors in a vec8 of weights
const uint W_ROWS = 8 * BLOCK * TAPS, W_SWEEP = THREADS / (W_PARTS * ACROSS);
const uint W_FETCHES = STAGES_WEIGHTS ? (W_ROWS + W_SWEEP - 1) / W_SWEEP : 1;

shared vec4 staged[8 * BLOCK * PITCH];                                  // [channel][position]
shared uvec4 staged_weights[STAGES_WEIGHTS ? W_ROWS * 2 * ACROSS : 1];  // [channel][tap][half][ACROSS]
shared Vec8 partial[DEEP == 1 ? 1 : THREADS];

int first_step;
uint first_column;
Stored ahead[4 * FETCHES];
uvec4 weights_ahead[W_FETCHES];
Vec8 sums[RUN], common_sums[RUN / 2];
vec4 loaded[LOADED];

uint own_column() { return gl_LocalInvocationID.x % ACROSS; }

// One vector of this invocation's eight columns. Indices are clamped: the input is zero beyond the
// last channel, and sums beyond the last column are dropped, so any weights will do there.
uvec4 fetch_weights(uint first_vec8, uint row, uint part) {
    row = min(8 * first_vec8 * TAPS + row, 8 * vec8s(x) * TAPS - 1);
    return weights[w_start() + W_PARTS * (row * column_vec8s() + min(first_column + own_column(), column_vec8s() - 1)) + part];
}

// The row of the block, and the part of it, that this invocation stages in its i-th turn.
uint staged_row(uint i) { return gl_LocalInvocationID.x / (W_PARTS * ACROSS) + i * W_SWEEP; }
uint staged_part() { return gl_LocalInvocationID.x / ACROSS % W_PARTS; }

void prefetch_input(uint first_vec8) {
    uint thread = gl_LocalInvocationID.x, vec8 = first_vec8 + thread % BLOCK;
    [[unroll]] for (uint i = 0; i < 4 * FETCHES; i++) {
        uint position = 4 * (thread / BLOCK + i / 4 * SWEEP) + i % 4;
        if (!PREFETCHES) ahead[i] = NOTHING;  // or compilers keep the last block's values in registers
        if (position < 4 * PITCH) ahead[i] = fetch_input(first_step - left + int(position) * dilation, vec8);
    }
}

void stage_input() {
    uint thread = gl_LocalInvocationID.x;
    [[unroll]] for (uint i = 0; i < FETCHES; i++) {
        uint vector = thread / BLOCK + i * SWEEP;
        if (vector >= PITCH) break;
        Vec8 rows[4];
        [[unroll]] for (uint r = 0; r < 4; r++) rows[r] = activate_input(ahead[4 * i + r]);
        [[unroll]] for (uint part = 0; part < 2; part++) {
            mat4 channels = transpose(mat4(rows[0][part], rows[1][part], rows[2][part], rows[3][part]));
            [[unroll]] for (uint c = 0; c < 4; c++) {
                staged[(8 * (thread % BLOCK) + 4 * part + c) * PITCH + vector] = channels[c];
            }
        }
    }
}

// 16-bit weights are widened here, once, and not by every invocation that uses them.
void stage_weights(uint i, uvec4 words) {
    if (W_ROWS % W_SWEEP != 0 && staged_row(i) >= W_ROWS) return;
    uint at = (2 * staged_row(i) + staged_part()) * ACROSS + own_column();
    Stored wide = pack(F32, unpack(X_TYPE, Stored(words, words)));
    staged_weights[at] = wide.low;
    if (X_TYPE != F32) staged_weights[at + ACROSS] = wide.high;
}

void prefetch(uint first_vec8) {
    prefetch_input(first_vec8);
    if (STAGES_WEIGHTS) [[unroll]] for (uint i = 0; i < W_FETCHES; i++) {
        weights_ahead[i] = fetch_weights(first_vec8, staged_row(i), staged_part());
    }
}

void stage(uint first_vec8) {
    if (!PREFETCHES) prefetch_input(first_vec8);
    stage_input();
    if (!STAGES_WEIGHTS) return;
    if (PREFETCHES) [[unroll]] for (uint i = 0; i < W_FETCHES; i++) stage_weights(i, weights_ahead[i]);
    else [[dont_unroll]] for (uint i = 0; i < W_FETCHES; i++) {
        stage_weights(i, fetch_weights(first_vec8, staged_row(i), staged_part()));
    }
}

// `row` counts channels and taps within the block.
Vec8 load_weights(uint first_vec8, uint row) {
    if (!STAGES_WEIGHTS) {
        return unpack(X_TYPE, Stored(fetch_weights(first_vec8, row, 0), fetch_weights(first_vec8, row, W_PARTS - 1)));
    }
    uint at = row * 2 * ACROSS + own_column();
    return unpack(F32, Stored(staged_weights[at], staged_weights[at + ACROSS]));
}

float input_at(uint position) { return loaded[position / 4][position % 4]; }

void multiply(uint tap, Vec8 w) {
    [[unroll]] for (uint i = 0; i < RUN; i++) sums[i] += w * input_at(i + tap);
}

void multiply_paired(uint tap, Vec8 v, Vec8 w) {
    Vec8 both = v + w;
    [[unroll]] for (uint i = 0; i < RUN / 2; i++) {
        float a = input_at(2 * i + tap), b = input_at(2 * i + tap + 1), c = input_at(2 * i + tap + 2);
        sums[2 * i] += v * (a - b);
        sums[2 * i + 1] += w * (c - b);
        common_sums[i] += both * b;
    }
}

void multiply_channel(uint vec8, uint channel, uint first_position) {
    uint row = channel * TAPS;
    [[unroll]] for (uint i = 0; i < LOADED; i++) loaded[i] = staged[channel * PITCH + first_position / 4 + i];
    if (PAIRED) {
        [[unroll]] for (uint pair = 0; pair < TAPS / 2; pair++) {
            multiply_paired(2 * pair, load_weights(vec8, row + 2 * pair), load_weights(vec8, row + 2 * pair + 1));
        }
        if (TAPS % 2 == 1) multiply(TAPS - 1, load_weights(vec8, row + TAPS - 1));
    } else {
        [[unroll]] for (uint tap = 0; tap < TAPS; tap++) multiply(tap, load_weights(vec8, row + tap));
    }
}

// Adds up the partial sums of split-K. Only the first LAYER invocations get the total.
Vec8 summed_in_depth(Vec8 sum) {
    if (DEEP == 1) return sum;
    barrier();
    partial[gl_LocalInvocationID.x] = sum;
    barrier();
    [[unroll]] for (uint deep = 1; deep < DEEP; deep++) sum += partial[gl_LocalInvocationID.x % LAYER + deep * LAYER];
    return sum;
}

void main() {
    if (!find_tile(POSITIONS, ACROSS, first_step, first_column)) return;
    if (PREFETCHES) prefetch(0);
    uint first_position = gl_LocalInvocationID.x % LAYER / ACROSS * RUN;
    uint deep = DEEP == 1 ? 0 : gl_LocalInvocationID.x / LAYER;

    [[unroll]] for (uint i = 0; i < RUN; i++) sums[i] = common_sums[i / 2] = ZEROS;
    uint vec8 = 0;
    [[dont_unroll]] do {
        stage(vec8);
        barrier();
        if (PREFETCHES && vec8 + BLOCK < vec8s(x)) prefetch(vec8 + BLOCK);
        [[dont_unroll]] for (uint channel = deep; channel < 8 * BLOCK; channel += DEEP) {
            multiply_channel(vec8, channel, first_position);
        }
        barrier();
        vec8 += BLOCK;
    } while (vec8 < vec8s(x));

    find_column(first_step + int(first_position) * dilation, deep == 0 ? first_column + own_column() : column_vec8s());
    [[unroll]] for (uint i = 0; i < RUN; i++) {
        finish(i, summed_in_depth(PAIRED ? sums[i] + common_sums[i / 2] : sums[i]), fetch_residual(i));
    }
}
