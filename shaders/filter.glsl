// One vec8 of a per-channel filter whose taps are every dilation-th row of x from `first` on.
// Its parameters are [TAPS, stride] vec8s, from `at` on.

layout(constant_id = 10) const int TAPS = 1;

Vec8 filtered(int first, int dilation, uint vec8, uint at, uint stride) {
    Vec8 sum = ZEROS;
    [[unroll]] for (int tap = 0; tap < TAPS; tap++) {
        Vec8 value = load_input(first + tap * dilation, vec8);
        sum += matrixCompMult(value, parameter(at + tap * stride + vec8));
    }
    return sum;
}
