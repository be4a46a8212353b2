#version 450
// y[step * up - trim + phase] = sum over taps of x[step * down - left + tap * dilation] * w[tap, phase], per channel.
// weights: w [taps, up, channels]

#define ARGUMENTS int dilation, left, up, down, trim;
#include "kernel.glsl"
#include "filter.glsl"

void main() {
    int row;
    uint vec8;
    if (!find_output(row, vec8)) return;
    int step = (row + trim) / up, phase = (row + trim) % up;
    store(row, vec8, filtered(step * down - left, dilation, vec8, phase * vec8s(y), up * vec8s(y)));
}
