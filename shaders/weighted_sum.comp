#version 450
// y[query, head] = sum over keys of shares[query * heads + head, key] * x[first key + key, head],
// with the windows of scores.comp. The shares are fp32.

#define ARGUMENTS int heads, window; uint shares_at;
#include "kernel.glsl"

void main() {
    int row;
    uint octet;
    if (!find_output(row, octet)) return;
    Tensor shares = Tensor(shares_at, x.rate * heads, x.extra * heads, window);
    int head = int(octet / (octets(y) / heads));
    int first = row - row % window, keys = min(window, clip_rows(x) - first);
    Octet sum = ZEROS;
    for (int key = 0; key < keys; key += 8) {
        Octet share = load(F32, shares, row * heads + head, key / 8);
        [[unroll]] for (int i = 0; i < 8; i++) {
            sum += load_input(key + i < keys ? first + key + i : -1, octet) * share[i / 4][i % 4];
        }
    }
    store(row, octet, sum);
}
