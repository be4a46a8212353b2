// Multiplies conv_matrix.glsl's staged input by the weights, which each subgroup reads straight from memory.
// w: [column fragments, channel fragments, taps, HALVES, LANE_LOADS, SUBGROUP] of 8 values

const uint TAP_VECTORS = HALVES * LANE_LOADS * SUBGROUP, TAP_WORDS = ACROSS * HALVES * LANE_LOADS;

uint taps, spread;  // of the current product. They fold to constants, at most TAPS and SPREAD
uint w_at, last_w_at, column_offsets[ACROSS];
uvec4 early_words[LEAD == 0 ? 1 : LEAD * TAPS * TAP_WORDS];  // a ring of prefetched weights
Inputs loaded[DOWN * HALVES];                                // the input fragments of the current tap
Sums common_sums[DOWN];                                      // for multiply_paired()

uint channel_vectors() { return taps * TAP_VECTORS; }

// The n-th vector of [ACROSS, HALVES, LANE_LOADS], for a tap of this subgroup's d-th channel fragment.
// Beyond the last channel the input is zero, so the last channel's weights will do.
uvec4 fetch_words(uint d, uint tap, uint n) {
    uint at = min(w_at + d * GROUPS_DEEP * channel_vectors(), last_w_at) + column_offsets[n / (HALVES * LANE_LOADS)];
    return weights[at + tap * TAP_VECTORS + n % (HALVES * LANE_LOADS) * SUBGROUP];
}

// Clears the sums and starts prefetching. The weights lie at `at`, with this many fragments of input channels.
void begin_product(uint own_taps, uint own_spread, uint at, uint fragments) {
    taps = own_taps, spread = own_spread;
    // A tile that overhangs the last column repeats it, and its sums are dropped.
    uint last = (8 * column_vec8s() - 1) / N, first = min(8 * first_column / N + across * ACROSS, last);
    uint column_vectors = fragments * channel_vectors();
    [[unroll]] for (uint j = 0; j < ACROSS; j++) column_offsets[j] = min(j, last - first) * column_vectors;
    w_at = at + first * column_vectors + gl_SubgroupInvocationID;
    last_w_at = w_at + column_vectors - channel_vectors();
    w_at += deep * channel_vectors();
    if (LEAD > 0) [[unroll]] for (uint i = 0; i < LEAD * taps * TAP_WORDS; i++) {
        early_words[i] = fetch_words(i / TAP_WORDS / taps, i / TAP_WORDS % taps, i % TAP_WORDS);
    }
    [[unroll]] for (uint s = 0; s < DOWN * ACROSS; s++) sums[s] = Sums(0.0);
    [[unroll]] for (uint i = 0; i < DOWN; i++) common_sums[i] = Sums(0.0);
}

// The `index`-th weight fragment of [ACROSS, HALVES]. A prefetched one is replaced by the one LEAD further on.
WeightFragment take_weights(uint d, uint tap, uint index) {
    WeightFragment fragment;
    [[unroll]] for (uint i = 0; i < LANE_LOADS; i++) {
        uint n = index * LANE_LOADS + i;
        uvec4 words = fetch_words(d + LEAD, tap, n);
        if (LEAD > 0) {
            uint slot = (d % max(LEAD, 1) * taps + tap) * TAP_WORDS + n;
            uvec4 later = words;
            words = early_words[slot], early_words[slot] = later;
        }
        [[unroll]] for (uint j = 0; j < 4; j++) {
            fragment[8 * i + 2 * j] = factors(words[j]).x;
            fragment[8 * i + 2 * j + 1] = factors(words[j]).y;
        }
    }
    return fragment;
}

// Moves `loaded` on by a tap, so that it holds the inputs of `tap`.
void slide(uint tap, uint vec8) {
    [[unroll]] for (uint i = 0; i < DOWN * HALVES; i++) {
        if (i / HALVES + spread < DOWN) loaded[i] = loaded[(i + spread * HALVES) % (DOWN * HALVES)];
        else loaded[i] = load_inputs(i / HALVES + tap * spread, i % HALVES, vec8);
    }
}

void multiply(uint d, uint tap, uint vec8) {
    slide(tap, vec8);
    [[unroll]] for (uint index = 0; index < ACROSS * HALVES; index++) {
        WeightFragment w = take_weights(d, tap, index);
        [[unroll]] for (uint i = 0; i < DOWN * HALVES; i++) {
            uint s = i % DOWN * ACROSS + index / HALVES, part = i / DOWN;
            // Low times low is below fp32's precision.
            if (part + index % HALVES < 2) sums[s] = coopMatMulAdd(loaded[i % DOWN * HALVES + part], w, sums[s]);
        }
    }
}

// Karatsuba's three products in place of four, for two taps (v, w) at two positions with inputs (a, b), (b, c):
//   a v + b w = (a - b) v + b (v + w)        b v + c w = (c - b) w + b (v + w)
// Needs ACROSS = HALVES = SPREAD = 1, and fp16, since bf16 matrices cannot be added.
void multiply_paired(uint d, uint tap, uint vec8) {
#ifndef BFLOAT16_FACTORS
    WeightFragment v = take_weights(d, tap, 0), w = take_weights(d, tap + 1, 0), both = v + w;
    slide(tap, vec8);
    [[unroll]] for (uint i = 0; i < DOWN / 2; i++) {
        sums[2 * i] = coopMatMulAdd(loaded[2 * i] - loaded[2 * i + 1], v, sums[2 * i]);
    }
    slide(tap + 1, vec8);
    [[unroll]] for (uint i = 0; i < DOWN / 2; i++) {
        sums[2 * i + 1] = coopMatMulAdd(loaded[2 * i + 1] - loaded[2 * i], w, sums[2 * i + 1]);
        common_sums[i] = coopMatMulAdd(loaded[2 * i], both, common_sums[i]);
    }
#endif
}

// All taps of this subgroup's d-th channel fragment from `first_vec8` on.
void multiply_taps(uint d, uint first_vec8) {
    uint vec8 = first_vec8 + (d * GROUPS_DEEP + deep) * K / 8;
    [[unroll]] for (uint i = 0; i < DOWN * HALVES; i++) {
        if (i / HALVES >= spread) loaded[i] = load_inputs(i / HALVES - spread, i % HALVES, vec8);
    }
    if (PAIRED) {
        [[unroll]] for (uint pair = 0; pair < taps / 2; pair++) multiply_paired(d, 2 * pair, vec8);
        if (taps % 2 == 1) multiply(d, taps - 1, vec8);
    } else if (UNROLL) {
        [[unroll]] for (uint tap = 0; tap < taps; tap++) multiply(d, tap, vec8);
    } else {
        [[dont_unroll]] for (uint tap = 0; tap < taps; tap++) multiply(d, tap, vec8);
    }
}

// This subgroup's next `depth` channel fragments, which are staged from `first_vec8` on.
void multiply_channels(uint depth, uint first_vec8) {
    if (UNROLL) [[unroll]] for (uint d = 0; d < depth; d++) multiply_taps(d, first_vec8);
    else [[dont_unroll]] for (uint d = 0; d < depth; d++) multiply_taps(d, first_vec8);
    w_at += depth * GROUPS_DEEP * channel_vectors();
}

void end_product() {
    if (PAIRED) [[unroll]] for (uint i = 0; i < DOWN; i++) sums[i] += common_sums[i / 2];
}
