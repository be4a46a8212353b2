// What the softmax kernels share. They also compute its two reductions, for the naive path.

const uint MAXIMUM = 0, SUM = 1, SOFTMAX = 2, LOG_SOFTMAX = 3;
layout(constant_id = 10) const uint RESULT = SOFTMAX;

// Maxima start here and not at minus infinity, so that a masked value less the maximum is never NaN.
const float LOWEST = -3.402823e38;

Octet larger(Octet a, Octet b) { return Octet(max(a[0], b[0]), max(a[1], b[1])); }

// What a value adds to the sum.
Octet term(Octet value, Octet peak) {
    return RESULT == SUM ? value : Octet(exp(value[0] - peak[0]), exp(value[1] - peak[1]));
}

Octet result(Octet value, Octet peak, Octet sum) {
    switch (RESULT) {
        case MAXIMUM: return peak;
        case SUM: return sum;
        case SOFTMAX: return matrixCompMult(term(value, peak), 1.0 / sum);
    }
    return value - peak - Octet(log(sum[0]), log(sum[1]));
}
