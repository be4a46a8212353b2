// One octet of a per-channel filter whose taps are every dilation-th row of x from `first` on.
// Its parameters are [TAPS, stride] octets, from `at` on.

layout(constant_id = 10) const int TAPS = 1;

Octet filtered(int first, int dilation, uint octet, uint at, uint stride) {
    Octet sum = ZEROS;
    [[unroll]] for (int tap = 0; tap < TAPS; tap++) {
        Octet value = load_input(first + tap * dilation, octet);
        sum += matrixCompMult(value, parameter(at + tap * stride + octet));
    }
    return sum;
}
