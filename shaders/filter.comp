#version 450
// y[step * up - trim + phase] = sum over taps of x[step * down - left + tap * dilation] * w[tap, phase], per channel.
// weights: w [taps, up, channels]

#define ARGUMENTS int dilation, left, up, down, trim;
#include "kernel.glsl"
#include "filter.glsl"

void main() {
    int row;
    uint octet;
    if (!find_output(row, octet)) return;
    int step = (row + trim) / up, phase = (row + trim) % up;
    store(row, octet, filtered(step * down - left, dilation, octet, phase * octets(y), up * octets(y)));
}
