#version 450
// y = one of the graph's inputs, transposed. Neighbouring invocations take neighbouring rows, because the
// inputs may lie in host memory, where reads are the slow side.

#include "kernel.glsl"
#include "inputs.glsl"

layout(constant_id = 10) const bool PER_CLIP = false;  // the input is one row for the whole clip

void main() {
    uint rows = PER_CLIP ? min(piece.frames, 1) : clip_rows(y);
    if (thread_index() >= rows * vec8s(y)) return;
    uint row = thread_index() % rows, vec8 = thread_index() / rows;
    Vec8 value = ZEROS;
    [[unroll]] for (uint i = 0; i < 8; i++) {
        uint channel = 8 * vec8 + i;
        if (channel < y.channels) value[i / 4][i % 4] = uintBitsToFloat(input_word(rows, row, channel));
    }
    store(int(row), vec8, value);
}
