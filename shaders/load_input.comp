#version 450
// y[row, channel] = host[channel, row]. Neighbouring invocations take neighbouring rows, because reads
// from host memory are the slow side.

#include "kernel.glsl"
#include "host.glsl"

void main() {
    uint frames = piece.frames;
    if (thread_index() >= frames * octets(y)) return;
    uint row = thread_index() % frames, octet = thread_index() / frames;
    Octet value = ZEROS;
    [[unroll]] for (uint i = 0; i < 8; i++) {
        uint channel = 8 * octet + i;
        if (channel < y.channels) value[i / 4][i % 4] = host[piece.base * y.channels + channel * frames + row];
    }
    store(int(row), octet, value);
}
