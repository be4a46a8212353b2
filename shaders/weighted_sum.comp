#version 450
// y[query, head] = sum over keys of shares[query * heads + head, key] * x[first key + key, head],
// with the segments of scores.comp. The shares are fp32.

#define ARGUMENTS int heads; Tensor shares;
#include "kernel.glsl"

void main() {
    int row;
    uint vec8;
    if (!find_output(row, vec8)) return;
    int segment = int(shares.channels), head = int(vec8 / (vec8s(y) / heads));
    int first = row - row % segment, keys = min(segment, clip_rows(x) - first);
    Vec8 sum = ZEROS;
    for (int key = 0; key < keys; key += 8) {
        Vec8 share = load(F32, shares, row * heads + head, key / 8);
        [[unroll]] for (int i = 0; i < 8; i++) {
            sum += load_input(key + i < keys ? first + key + i : -1, vec8) * share[i / 4][i % 4];
        }
    }
    store(row, vec8, sum);
}
