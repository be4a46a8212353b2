// Sums and maxima over the LANES invocations that share a row. All of a workgroup must call them together.

layout(constant_id = 5) const uint LANES = 32;  // a power of two

shared float partial[THREADS];

#ifdef NATIVE_FLOAT16
// This variant runs in full subgroups of a pinned size, whose invocations exchange values directly.
#extension GL_KHR_shader_subgroup_shuffle : require
layout(constant_id = 23) const uint SUBGROUP = 32;

uint own_thread() { return gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID; }
#else
uint own_thread() { return gl_LocalInvocationID.x; }
#endif

// The value of the invocation whose index differs in the bit `distance`.
float exchange(float value, uint distance) {
#ifdef NATIVE_FLOAT16
    if (distance < SUBGROUP) return subgroupShuffleXor(value, distance);
#endif
    barrier();
    partial[own_thread()] = value;
    barrier();
    return partial[own_thread() ^ distance];
}

float row_sum(float value) {
    [[unroll]] for (uint distance = 1; distance < LANES; distance *= 2) value += exchange(value, distance);
    return value;
}

float row_max(float value) {
    [[unroll]] for (uint distance = 1; distance < LANES; distance *= 2) value = max(value, exchange(value, distance));
    return value;
}

// False if the whole workgroup has no row left. Otherwise `row` may still lie past the end.
bool find_row(out int row, out uint lane) {
    int group_row = first_row() + int(group_index() * (THREADS / LANES));
    row = group_row + int(own_thread() / LANES);
    lane = own_thread() % LANES;
    return group_row < end_row();
}

float total(Octet value) { return dot(value[0] + value[1], vec4(1.0)); }
