#version 450
// y[query * heads + head, key] = q[query, head] . x[first key + key, head] * scale, or `masked` beyond the clip.
// The first key is that of the query's segment, which has a key for each channel of y.
// Neighbouring invocations take neighbouring queries of one head, because those share their keys.

#define ARGUMENTS int heads; float scale, masked; uint queries_at;
#include "kernel.glsl"

layout(constant_id = 10) const uint QUERY_TYPE = F32;

void main() {
    int first = first_row() / heads, queries = (end_row() + heads - 1) / heads - first;
    int item = int(thread_index() / vec8s(y));
    if (item >= queries * heads) return;
    int query = first + item % queries, head = item / queries;
    uint vec8 = thread_index() % vec8s(y), head_vec8s = vec8s(x) / heads;
    int key = query - query % int(y.channels) + 8 * int(vec8);

    Tensor q = Tensor(queries_at, x.rate, x.extra, x.channels, x.gap);
    Vec8 sums = ZEROS;
    for (uint part = head * head_vec8s; key < clip_rows(x) && part < (head + 1) * head_vec8s; part++) {
        Vec8 a = padded(load(QUERY_TYPE, q, query, part), q, part, 0.0);
        [[unroll]] for (int i = 0; i < 8; i++) {
            Vec8 b = unpack(X_TYPE, fetch_input(key + i, part));
            sums[i / 4][i % 4] += dot(a[0], b[0]) + dot(a[1], b[1]);
        }
    }
    [[unroll]] for (int i = 0; i < 8; i++) {
        sums[i / 4][i % 4] = key + i < clip_rows(x) ? sums[i / 4][i % 4] * scale : masked;
    }
    store(query * heads + head, vec8, padded(sums, y, vec8, 0.0));
}
