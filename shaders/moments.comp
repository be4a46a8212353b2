#version 450
// Two rows of y for each frame: the mean of its rows of x, and the sum of their squared distances from that.
// The last frame also takes the clip's extra rows. An invocation takes one vec8 of one frame.

#include "kernel.glsl"

void main() {
    int frame = int(thread_index() / vec8s(y)), first = frame * x.rate;
    uint vec8 = thread_index() % vec8s(y);
    if (frame >= piece.frames) return;
    int rows = frame == piece.frames - 1 ? x.rate + x.extra : x.rate;
    // Distances from the first row keep their digits under a large mean.
    Vec8 pivot = load(X_TYPE, x, first, vec8), sum = ZEROS, squares = ZEROS;
    for (int row = 1; row < rows; row++) {
        Vec8 offset = load(X_TYPE, x, first + row, vec8) - pivot;
        sum += offset;
        squares += matrixCompMult(offset, offset);
    }
    store(2 * frame, vec8, pivot + sum / float(rows));
    store(2 * frame + 1, vec8, squares - matrixCompMult(sum, sum) / float(rows));
}
