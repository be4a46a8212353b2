#version 450
// Makes the bias and weights of a one-tap convolution from x, for each piece, in the convolution kernel's order.
// For attention's keys, x's rows become the columns, and the bias masks those beyond the clip.
// For its values, x's rows become the input channels.
// Y_TYPE is that of the convolution's input. One invocation per vec8 of weights.
// weights: for each value of a fragment, in its stored order, the place k * N + n

#define ARGUMENTS uint inputs, columns, piece_stride, rows_are_columns; float masked;
#include "kernel.glsl"
#include "values.glsl"

layout(constant_id = 10) const bool FRAGMENTS = false;  // for conv_matrix.glsl, or else for conv_plain.comp
layout(constant_id = 11) const uint K = 8;
layout(constant_id = 12) const uint N = 8;

float weight(uint input_channel, uint column) {
    uvec2 place = rows_are_columns != 0 ? uvec2(column, input_channel) : uvec2(input_channel, column);
    return place.x < clip_rows(x) && place.y < x.channels ? value_at(x, int(place.x), place.y) : 0.0;
}

void write_fp32(uint at, Vec8 values) {
    arena_out[at] = floatBitsToUint(values[0]);
    arena_out[at + 1] = floatBitsToUint(values[1]);
}

void write_bias(uint at, uint vec8) {
    Tensor keys = Tensor(0, 0, 0, rows_are_columns != 0 ? clip_rows(x) : columns, 0);
    write_fp32(at + 2 * vec8, padded(ZEROS, keys, vec8, masked));
}

void write_rows(uint at, uint item) {
    if (item >= inputs * (columns / 8)) return;
    Vec8 values;
    [[unroll]] for (uint i = 0; i < 8; i++) {
        values[i / 4][i % 4] = weight(item / (columns / 8), item % (columns / 8) * 8 + i);
    }
    if (Y_TYPE == F32) write_fp32(at + 2 * item, values);
    else arena_out[at + item] = pack(Y_TYPE, values).low;
}

void write_fragments(uint at, uint item) {
    uint vectors = K * N / 8, deep = (inputs + K - 1) / K, fragment = item / vectors;
    if (fragment >= deep * ((columns + N - 1) / N)) return;
    Vec8 places = parameter(item % vectors), values;
    [[unroll]] for (uint i = 0; i < 8; i++) {
        uint place = uint(places[i / 4][i % 4]);
        values[i / 4][i % 4] = weight(fragment % deep * K + place / N, fragment / deep * N + place % N);
    }
    if (Y_TYPE != F32) {
        arena_out[at + item] = pack(Y_TYPE, values).low;
        return;
    }
    Vec8 high = high_half(pack(F32, values));
    arena_out[at + item + fragment * vectors] = pack(F16, high).low;
    arena_out[at + item + (fragment + 1) * vectors] = pack(F16, values - high).low;
}

void main() {
    if (first_row() >= end_row()) return;
    uint at = y.at + gl_WorkGroupID.z * piece_stride, item = thread_index();
    if (item < columns / 8) write_bias(at, item);
    if (FRAGMENTS) write_fragments(at + columns / 4, item);
    else write_rows(at + columns / 4, item);
}
