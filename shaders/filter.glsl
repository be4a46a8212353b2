// One octet of a per-channel filter whose taps start at x's row `first`.
// Its parameters are [TAPS, stride] octets, from `at` on.

layout(constant_id = 10) const int TAPS = 1;

Octet filtered(int first, uint octet, uint at, uint stride) {
    Octet sum = ZEROS;
    [[unroll]] for (int tap = 0; tap < TAPS; tap++) {
        sum += matrixCompMult(widen(X_TYPE, fetch_input(first + tap, octet)), parameter(at + tap * stride + octet));
    }
    return sum;
}
