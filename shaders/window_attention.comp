#version 450
// y = softmax(turned(q) . turned(k) * scale) x, for each head and within each block of WINDOW rows.
// q and k have x's shape and type. A workgroup takes one head of one block, all of it in shared memory.
// weights: as in rotary.glsl

#define ARGUMENTS float scale; uint queries_at, keys_at;
#include "kernel.glsl"
#include "rotary.glsl"

layout(constant_id = 10) const uint WINDOW = 32;
layout(constant_id = 11) const uint HEAD = 8;  // octets

const uint OCTETS = WINDOW * HEAD, PITCH = 2 * HEAD + 1;  // an odd pitch avoids bank conflicts

shared vec4 queries[WINDOW * PITCH], keys[WINDOW * PITCH], values[WINDOW * PITCH];
shared float scores[WINDOW * WINDOW];  // [key][query]

int first;         // row of the block
uint rows;         // of the block, within the clip
uint first_octet;  // of the head

// It has no branch, so that all its reads travel together.
void stage(uint item) {
    int row = first + int(min(item / HEAD, rows - 1));
    uint octet = first_octet + item % HEAD, at = item / HEAD * PITCH + 2 * (item % HEAD);
    Octet q = turned(like_output(queries_at), row, octet, WINDOW, HEAD / 2);
    Octet k = turned(like_output(keys_at), row, octet, WINDOW, HEAD / 2), v = load(X_TYPE, x, row, octet);
    [[unroll]] for (uint i = 0; i < 2; i++) queries[at + i] = q[i], keys[at + i] = k[i], values[at + i] = v[i];
}

float score(uint query, uint key) {
    vec4 sum = vec4(0.0);
    [[unroll]] for (uint i = 0; i < 2 * HEAD; i++) sum += queries[query * PITCH + i] * keys[key * PITCH + i];
    return dot(sum, vec4(scale));
}

Octet attended(uint query, uint octet) {
    float peak = scores[query], total = 0.0;
    for (uint key = 1; key < rows; key++) peak = max(peak, scores[key * WINDOW + query]);
    Octet sum = ZEROS;
    for (uint key = 0; key < rows; key++) {
        float share = exp(scores[key * WINDOW + query] - peak);
        sum += Octet(values[key * PITCH + 2 * octet], values[key * PITCH + 2 * octet + 1]) * share;
        total += share;
    }
    return sum / total;
}

void main() {
    uint heads = octets(y) / HEAD, thread = gl_LocalInvocationID.x;
    first = int((uint(first_row()) / WINDOW + group_index() / heads) * WINDOW);
    if (first >= end_row()) return;
    rows = min(WINDOW, clip_rows(x) - first);
    first_octet = group_index() % heads * HEAD;

    [[unroll]] for (uint i = 0; i < OCTETS; i += THREADS) {
        if (i + THREADS <= OCTETS || i + thread < OCTETS) stage(i + thread);
    }
    barrier();
    for (uint i = thread; i < WINDOW * WINDOW; i += THREADS) scores[i] = score(i % WINDOW, i / WINDOW);
    barrier();
    for (uint i = thread; i < OCTETS; i += THREADS) {
        int row = first + int(i / HEAD);
        if (row >= first_row() && row < end_row()) store(row, first_octet + i % HEAD, attended(i / HEAD, i % HEAD));
    }
}
