#version 450
// y = the features, transposed. Neighbouring invocations take neighbouring rows, because the
// inputs may lie in host memory, where reads are the slow side.

#include "kernel.glsl"
#include "inputs.glsl"

void main() {
    uint frames = piece.frames;
    if (thread_index() >= frames * octets(y)) return;
    uint row = thread_index() % frames, octet = thread_index() / frames;
    Octet value = ZEROS;
    [[unroll]] for (uint i = 0; i < 8; i++) {
        uint channel = 8 * octet + i;
        if (channel < y.channels) value[i / 4][i % 4] = feature(row, channel);
    }
    store(int(row), octet, value);
}
