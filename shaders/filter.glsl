// One octet of a per-channel filter whose taps start at x's row `first`.
// Its parameters are [taps, stride] octets, from `at` on.

Octet filtered(int first, uint octet, int taps, uint at, uint stride) {
    Octet sum = ZEROS;
    for (int tap = 0; tap < taps; tap++) {
        sum += matrixCompMult(widen(X_TYPE, fetch_input(first + tap, octet)), parameter(at + tap * stride + octet));
    }
    return sum;
}
