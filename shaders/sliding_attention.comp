#version 450
// y[row, head] = softmax(q[row, head] . x[key, head]) v[key, head], over the KEYS keys up to the row's own.
// A workgroup takes one head of QUERIES rows, and turns queries and keys by their distance from its first key.
// weights: [KEYS + QUERIES - 1, (cos, sin), head size / 2], times the root of the scores' scale

#define ARGUMENTS uint values_at, queries_at;
#include "kernel.glsl"
#include "row_reduce.glsl"

const int QUERIES = 4;  // one in each component of a vec4. LANES is THREADS / QUERIES
layout(constant_id = 10) const int KEYS = 1;
layout(constant_id = 11) const uint HEAD = 2;  // its vec8s, at most LANES
const uint HALF = HEAD / 2, SLICES = LANES / HEAD;

shared float queries[8 * HEAD * QUERIES];  // [channel, query]
shared float shares[QUERIES * KEYS];       // [query, key], from each query's own first key
shared Vec8 sums[THREADS];

// A vec8 of a head's lower half, and its partner in the upper half.
void load_turned(Tensor tensor, int row, int place, uint head, uint vec8, out Vec8 low, out Vec8 high) {
    Vec8 a = load(X_TYPE, tensor, row, head * HEAD + vec8), b = load(X_TYPE, tensor, row, head * HEAD + HALF + vec8);
    Vec8 cosine = parameter(place * HEAD + vec8), sine = parameter(place * HEAD + HALF + vec8);
    low = matrixCompMult(a, cosine) - matrixCompMult(b, sine);
    high = matrixCompMult(b, cosine) + matrixCompMult(a, sine);
}

vec4 of_each_query(uint channel) {
    uint at = channel * QUERIES;
    return vec4(queries[at], queries[at + 1], queries[at + 2], queries[at + 3]);
}

void main() {
    uint heads = vec8s(y) / HEAD, head = group_index() % heads, lane = own_thread() % LANES;
    int first = first_row() + int(group_index() / heads) * QUERIES, count = min(end_row() - first, QUERIES);
    if (count <= 0) return;
    int origin = first - (KEYS - 1), query = int(own_thread() / LANES);
    Vec8 low, high;

    // A surplus query repeats the last one, so that it reads only rows that exist.
    int own = min(query, count - 1);
    if (lane < HALF) {
        load_turned(like_output(queries_at), first + own, KEYS - 1 + own, head, lane, low, high);
        [[unroll]] for (uint i = 0; i < 8; i++) {
            queries[(8 * lane + i) * QUERIES + query] = low[i / 4][i % 4];
            queries[(8 * (HALF + lane) + i) * QUERIES + query] = high[i / 4][i % 4];
        }
    }
    barrier();

    for (int place = max(-origin, 0) + int(own_thread()); place < KEYS - 1 + count; place += int(THREADS)) {
        vec4 scores = vec4(0.0);
        for (uint vec8 = 0; vec8 < HALF; vec8++) {
            load_turned(x, origin + place, place, head, vec8, low, high);
            [[unroll]] for (uint i = 0; i < 8; i++) {
                scores += low[i / 4][i % 4] * of_each_query(8 * vec8 + i);
                scores += high[i / 4][i % 4] * of_each_query(8 * (HALF + vec8) + i);
            }
        }
        [[unroll]] for (int i = 0; i < QUERIES; i++) {
            if (place >= i && place - i < KEYS) shares[i * KEYS + place - i] = scores[i];
        }
    }
    barrier();

    // From here on each query has its own lanes. Keys before the clip's start take no part.
    int start = query < count ? max(-origin - query, 0) : KEYS, at = query * KEYS;
    float peak = -3.402823e38, total = 0.0;
    for (int key = start + int(lane); key < KEYS; key += int(LANES)) peak = max(peak, shares[at + key]);
    peak = row_max(peak);
    for (int key = start + int(lane); key < KEYS; key += int(LANES)) {
        shares[at + key] = exp(shares[at + key] - peak);
        total += shares[at + key];
    }
    total = row_sum(total);
    barrier();

    // Each vec8 has several lanes, which share its keys. Several reads at a time overlap their waits.
    uint vec8 = head * HEAD + lane % HEAD;
    Vec8 sum = ZEROS;
    for (int next = start + int(lane / HEAD); next < KEYS; next += 4 * int(SLICES)) {
        [[unroll]] for (int i = 0; i < 4; i++) {
            int key = next + i * int(SLICES), inside = min(key, KEYS - 1);
            float share = key < KEYS ? shares[at + inside] : 0.0;
            sum += load(X_TYPE, like_output(values_at), origin + query + inside, vec8) * share;
        }
    }
    sums[own_thread()] = sum;
    barrier();
    if (lane >= HEAD || query >= count) return;
    [[unroll]] for (uint slice = 1; slice < SLICES; slice++) sum += sums[own_thread() + slice * HEAD];
    store(first + query, vec8, sum / total);
}
