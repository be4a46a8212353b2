// Sums and maxima over the LANES invocations that share a row. All of a workgroup must call them together.

layout(constant_id = 5) const uint LANES = 32;  // a power of two

shared float partial[THREADS];

float combine(float a, float b, bool maximum) { return maximum ? max(a, b) : a + b; }

float reduce_row(float value, bool maximum) {
    uint thread = gl_LocalInvocationID.x;
    [[unroll]] for (uint distance = LANES / 2; distance > 0; distance /= 2) {
        barrier();
        partial[thread] = value;
        barrier();
        value = combine(value, partial[thread ^ distance], maximum);
    }
    return value;
}

float total(Octet value) { return dot(value[0] + value[1], vec4(1.0)); }
