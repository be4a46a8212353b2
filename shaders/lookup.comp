#version 450
// y = the table's rows for the tokens in x, summed or side by side.
// A token that is not a row of the table gives zeros. One invocation per pair of channels.
// weights: table [CODEBOOKS, size, width]

#define ARGUMENTS uint input_rows, size, width;
#include "kernel.glsl"
#include "inputs.glsl"
#include "values.glsl"

layout(constant_id = 10) const bool SUMMED = true;
layout(constant_id = 11) const uint CODEBOOKS = 1;

// It has no branch, so that the compiler can overlap several reads.
float entry(int row, uint codebook, uint column) {
    uint token = input_word(row, codebook);
    return weight_values[4 * weights_at + (codebook * size + min(token, size - 1)) * width + column] * float(token < size);
}

void main() {
    uint pair = thread_index() % (4 * vec8s(y));
    int row = first_row() + int(thread_index() / (4 * vec8s(y)));
    if (row >= end_row()) return;
    vec2 result = vec2(0.0);
    [[unroll]] for (uint i = 0; i < 2; i++) {
        uint channel = min(2 * pair + i, y.channels - 1);  // padding need only be finite
        if (!SUMMED) result[i] = entry(row, channel / width, channel % width);
        else [[unroll]] for (uint codebook = 0; codebook < CODEBOOKS; codebook++) result[i] += entry(row, codebook, channel);
    }
    store_pair(pair_address(Y_TYPE, y, row, pair), result);
}
