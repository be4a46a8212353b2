#version 450
// y[t] = after(sum over taps of before(x[t + (tap - TAPS / 2) * dilation]) * w[tap] + bias), per channel,
// where `before` and `after` are each a snake or nothing.
// An invocation slides along every dilation-th row of two channels, so it reads each and snakes it once.
// weights, each [channels]: bias and the TAPS rows of w. Then the snakes' parameters, as in snake.comp

#define ARGUMENTS int dilation;
#include "kernel.glsl"
#include "sine.glsl"
#include "values.glsl"

const int RUN = 8;  // rows that an invocation makes. It starts all their reads before it uses any
layout(constant_id = 10) const int TAPS = 7;
layout(constant_id = 11) const bool BEFORE = false;
layout(constant_id = 12) const bool AFTER = false;

uint pairs;   // of channels in a row
uint origin;  // the address of this invocation's pair in x's first row
Snake before, after;

uvec2 fetch_row(int row) { return uint(row) < clip_rows(x) ? fetch_pair(X_TYPE, origin + row * pairs) : uvec2(0); }

// The snake of zero is zero, so the padding around the clip stays right.
vec2 activate_input(uvec2 stored) {
    vec2 value = unpack_pair(X_TYPE, stored);
    return BEFORE ? snake(value, before) : value;
}

void main() {
    pairs = 4 * vec8s(y);
    uint pair = thread_index() % pairs;
    int run = int(thread_index() / pairs), span = RUN * dilation;
    int start = first_row() + run / dilation * span + run % dilation, end = min(start + span, end_row());
    if (start >= end) return;
    origin = pair_address(X_TYPE, x, 0, pair);
    uint to = pair_address(Y_TYPE, y, start, pair);

    uvec2 behind[TAPS], ahead[RUN];
    int lead = (TAPS - 1 - TAPS / 2) * dilation;  // from an output row to its last tap
    [[unroll]] for (int tap = 1; tap < TAPS; tap++) behind[tap] = fetch_row(start + lead - (TAPS - tap) * dilation);
    [[unroll]] for (int i = 0; i < RUN; i++) ahead[i] = fetch_row(start + lead + i * dilation);

    vec2 bias = weight_pairs[2 * weights_at + pair], w[TAPS], recent[TAPS];
    [[unroll]] for (int tap = 0; tap < TAPS; tap++) w[tap] = weight_pairs[2 * weights_at + (1 + tap) * pairs + pair];
    uint snakes_at = weights_at + (1 + TAPS) * pairs / 2 + pair;
    if (BEFORE) before = make_snake(uintBitsToFloat(weights[snakes_at]));
    if (AFTER) after = make_snake(uintBitsToFloat(weights[snakes_at + (BEFORE ? pairs : 0)]));
    [[unroll]] for (int tap = 1; tap < TAPS; tap++) recent[tap] = activate_input(behind[tap]);

    [[unroll]] for (int i = 0; i < RUN; i++) {
        [[unroll]] for (int tap = 1; tap < TAPS; tap++) recent[tap - 1] = recent[tap];
        recent[TAPS - 1] = activate_input(ahead[i]);
        vec2 sum = bias;
        [[unroll]] for (int tap = 0; tap < TAPS; tap++) sum = fma(recent[tap], w[tap], sum);
        if (AFTER) sum = snake(sum, after);
        if (start + i * dilation < end) store_pair(to + i * dilation * pairs, sum);
    }
}
