#version 450
// y[query * heads + head, key] = q[query, head] . x[first key + key, head] * scale, or `masked` beyond the clip.
// The first key is that of the query's window, which has a key for each channel of y.
// Neighbouring invocations take neighbouring queries of one head, because those share their keys.

#define ARGUMENTS int heads; float scale, masked; uint queries_at;
#include "kernel.glsl"

layout(constant_id = 10) const uint QUERY_TYPE = F32;

void main() {
    int first = first_row() / heads, queries = (end_row() + heads - 1) / heads - first;
    int item = int(thread_index() / octets(y));
    if (item >= queries * heads) return;
    int query = first + item % queries, head = item / queries;
    uint octet = thread_index() % octets(y), head_octets = octets(x) / heads;
    int key = query - query % int(y.channels) + 8 * int(octet);

    Tensor q = Tensor(queries_at, x.rate, x.extra, x.channels);
    Octet sums = ZEROS;
    for (uint part = head * head_octets; key < clip_rows(x) && part < (head + 1) * head_octets; part++) {
        Octet a = padded(load(QUERY_TYPE, q, query, part), q, part, 0.0);
        [[unroll]] for (int i = 0; i < 8; i++) {
            Octet b = widen(X_TYPE, fetch_input(key + i, part));
            sums[i / 4][i % 4] += dot(a[0], b[0]) + dot(a[1], b[1]);
        }
    }
    [[unroll]] for (int i = 0; i < 8; i++) {
        sums[i / 4][i % 4] = key + i < clip_rows(x) ? sums[i / 4][i % 4] * scale : masked;
    }
    store(query * heads + head, octet, padded(sums, y, octet, 0.0));
}
