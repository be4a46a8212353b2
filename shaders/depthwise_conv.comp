#version 450
// y[t] = after(sum over taps of before(x[t + (tap - TAPS / 2) * dilation]) * w[tap] + bias), per channel,
// where `before` and `after` are each a snake or nothing.
// An invocation slides along every dilation-th row of two channels, so it reads each and snakes it once.
// weights, each [channels]: bias and the TAPS rows of w. Then the snakes' parameters, as in snake.comp

#define ARGUMENTS int dilation, chunks;
#include "kernel.glsl"
#include "sine.glsl"
#include "values.glsl"

const int CHUNK = 8;  // steps that are unrolled, and read ahead together
layout(constant_id = 10) const int TAPS = 7;
layout(constant_id = 11) const bool BEFORE = false;
layout(constant_id = 12) const bool AFTER = false;

uint pairs, origin;  // in a row; this invocation's in x's first row
Snake before, after;

uvec2 fetch_row(int row) { return uint(row) < clip_rows(x) ? fetch_pair(X_TYPE, origin + row * pairs) : uvec2(0); }

// A snake keeps the zeros beyond the clip.
vec2 entering(uvec2 stored) { return BEFORE ? snake(widen_pair(X_TYPE, stored), before) : widen_pair(X_TYPE, stored); }

void main() {
    pairs = 4 * octets(y);
    uint pair = thread_index() % pairs;
    int run = int(thread_index() / pairs), span = chunks * CHUNK * dilation;
    int start = first_row() + run / dilation * span + run % dilation, end = min(start + span, end_row());
    if (start >= end) return;
    origin = pair_address(X_TYPE, x, 0, pair);
    uint to = pair_address(Y_TYPE, y, start, pair);

    uvec2 behind[TAPS], ahead[CHUNK];
    int lead = (TAPS - 1 - TAPS / 2) * dilation;  // from an output row to its last tap
    [[unroll]] for (int tap = 1; tap < TAPS; tap++) behind[tap] = fetch_row(start + lead - (TAPS - tap) * dilation);
    [[unroll]] for (int i = 0; i < CHUNK; i++) ahead[i] = fetch_row(start + lead + i * dilation);

    vec2 bias = weight_pairs[2 * weights_at + pair], w[TAPS], window[TAPS];
    [[unroll]] for (int tap = 0; tap < TAPS; tap++) w[tap] = weight_pairs[2 * weights_at + (1 + tap) * pairs + pair];
    uint snakes_at = weights_at + (1 + TAPS) * pairs / 2 + pair;
    if (BEFORE) before = make_snake(uintBitsToFloat(weights[snakes_at]));
    if (AFTER) after = make_snake(uintBitsToFloat(weights[snakes_at + (BEFORE ? pairs : 0)]));
    [[unroll]] for (int tap = 1; tap < TAPS; tap++) window[tap] = entering(behind[tap]);

    [[dont_unroll]] for (int row = start; row < end;) {
        [[unroll]] for (int i = 0; i < CHUNK; i++, row += dilation, to += dilation * pairs) {
            [[unroll]] for (int tap = 1; tap < TAPS; tap++) window[tap - 1] = window[tap];
            window[TAPS - 1] = entering(ahead[i]);
            if (row + CHUNK * dilation < end) ahead[i] = fetch_row(row + lead + CHUNK * dilation);
            vec2 sum = bias;
            [[unroll]] for (int tap = 0; tap < TAPS; tap++) sum = fma(window[tap], w[tap], sum);
            if (AFTER) sum = snake(sum, after);
            if (row < end) store_pair(to, sum);
        }
    }
}
