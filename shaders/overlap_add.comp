#version 450
// y[row] = (sum of the frames of x that cover it) / (the same sum of the envelope).
// x: [frames, size]. weights: envelope [size]. One invocation per sample.

#define ARGUMENTS int hop, trim;
#include "kernel.glsl"
#include "values.glsl"

void main() {
    int row = first_row() + int(thread_index());
    if (row >= end_row()) return;
    float sum = 0.0, envelope = 0.0;
    int frame = min((row + trim) / hop, clip_rows(x) - 1);
    for (int i = row + trim - frame * hop; i < x.channels && frame >= 0; i += hop, frame--) {
        sum += value_at(x, frame, i);
        envelope += weight_values[4 * weights_at + i];
    }
    store(row, 0, splat(sum / envelope));
}
