// What the softmax kernels share. They also compute its two reductions, for the naive path.

const uint MAXIMUM = 0, SUM = 1, SOFTMAX = 2, LOG_SOFTMAX = 3;
layout(constant_id = 10) const uint RESULT = SOFTMAX;

// Maxima start here and not at minus infinity, so that subtracting one from a masked value never gives NaN.
const float LOWEST = -3.402823e38;

Vec8 larger(Vec8 a, Vec8 b) { return Vec8(max(a[0], b[0]), max(a[1], b[1])); }

// What a value adds to the sum.
Vec8 term(Vec8 value, Vec8 peak) {
    return RESULT == SUM ? value : Vec8(exp(value[0] - peak[0]), exp(value[1] - peak[1]));
}

Vec8 result(Vec8 value, Vec8 peak, Vec8 sum) {
    switch (RESULT) {
        case MAXIMUM: return peak;
        case SUM: return sum;
        case SOFTMAX: return matrixCompMult(term(value, peak), 1.0 / sum);
    }
    return value - peak - Vec8(log(sum[0]), log(sum[1]));
}
