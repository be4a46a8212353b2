#version 450
// y = one of the graph's inputs, transposed. Neighbouring invocations take neighbouring rows, because the
// inputs may lie in host memory, where reads are the slow side.

#define ARGUMENTS uint input_rows;
#include "kernel.glsl"
#include "inputs.glsl"

void main() {
    uint rows = max(end_row() - first_row(), 0);
    if (thread_index() >= rows * vec8s(y)) return;
    int row = first_row() + int(thread_index() % rows);
    uint vec8 = thread_index() / rows;
    Vec8 value = ZEROS;
    [[unroll]] for (uint i = 0; i < 8; i++) {
        uint channel = 8 * vec8 + i;
        if (channel < y.channels) value[i / 4][i % 4] = uintBitsToFloat(input_word(row, channel));
    }
    store(row, vec8, value);
}
