#version 450
// Copies the rows of x that a stream carries from one push to the next, out of its state or into it.
// They begin `start` rows from the push's first frame, or from its end, and are `size` 16-byte vectors.
// weights: the states of all streams

#define ARGUMENTS int start; uint size;
#include "kernel.glsl"

layout(constant_id = 10) const bool SAVES = false;
layout(set = 1, binding = 0) restrict buffer States { uvec4 states[]; };

void main() {
    uint index = thread_index();
    if (index >= size || piece.frames == 0) return;
    uint in_arena = address(X_TYPE, x, (SAVES ? piece.last : piece.first) * x.rate + start, 0) + index;
    uint in_state = weights_base + state_indices[piece_index / 4][piece_index % 4] * weights_stride + index;
    if (SAVES) states[in_state] = arena_in[in_arena];
    else arena_out[in_arena] = states[in_state];
}
