#version 450
// From the moments of each frame to the scale (row 0) and the shift (row 1) that make an adaptive instance
// norm: ((value - mean) / deviation * gain + bias) * clip's gain + clip's shift. A workgroup takes one vec8.
// weights: gain, bias, each [channels]

#define ARGUMENTS float frame_rows, extra_rows, epsilon; uint gain_at, shift_at;
#include "kernel.glsl"
#include "row_reduce.glsl"

float rows_of(int frame) { return frame == piece.frames - 1 ? frame_rows + extra_rows : frame_rows; }

// From each invocation's part of a sum over the clip's rows.
Vec8 average(Vec8 part) {
    for (uint i = 0; i < 8; i++) part[i / 4][i % 4] = row_sum(part[i / 4][i % 4]);
    return part / (float(piece.frames) * frame_rows + extra_rows);
}

Vec8 clip_vector(uint at, uint vec8) { return load(F32, Tensor(at, 1, 0, y.channels, 0), 0, vec8); }

// An infinite variance is passed on, since a scale of 0 would hide the overflow.
vec4 inverse_deviation(vec4 variance) {
    return mix(inversesqrt(max(variance, 0.0) + epsilon), variance, not_finite(variance));
}

void main() {
    uint vec8 = group_index();
    if (vec8 >= vec8s(y) || piece.frames == 0) return;
    // All invocations make the same turns, and those beyond the clip add nothing.
    Vec8 sum = ZEROS, squares = ZEROS;
    for (int turn = 0; turn < piece.frames; turn += int(THREADS)) {
        int frame = turn + int(own_thread());
        if (frame < piece.frames) sum += rows_of(frame) * load(F32, x, 2 * frame, vec8);
    }
    Vec8 mean = average(sum);
    for (int turn = 0; turn < piece.frames; turn += int(THREADS)) {
        int frame = turn + int(own_thread());
        if (frame < piece.frames) {
            Vec8 offset = load(F32, x, 2 * frame, vec8) - mean;
            squares += load(F32, x, 2 * frame + 1, vec8) + rows_of(frame) * matrixCompMult(offset, offset);
        }
    }
    Vec8 variance = average(squares);
    if (own_thread() != 0) return;

    Vec8 scale = Vec8(inverse_deviation(variance[0]), inverse_deviation(variance[1]));
    scale = matrixCompMult(scale, parameter(vec8));
    Vec8 shift = parameter(vec8s(y) + vec8) - matrixCompMult(mean, scale), gain = clip_vector(gain_at, vec8);
    store(0, vec8, matrixCompMult(scale, gain));
    store(1, vec8, matrixCompMult(shift, gain) + clip_vector(shift_at, vec8));
}
