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

float combine(float a, float b, bool maximum) { return maximum ? max(a, b) : a + b; }

float row_reduce(float value, bool maximum) {
    uint distance = 1;
#ifdef NATIVE_FLOAT16
    [[unroll]] for (uint bit = 0; bit < 7; bit++) {
        if (1u << bit < min(LANES, SUBGROUP)) value = combine(value, subgroupShuffleXor(value, 1u << bit), maximum);
    }
    distance = SUBGROUP;
#endif
    // Each round combines eight values, since the barriers cost more than the reads.
    [[unroll]] for (; distance < LANES; distance *= 8) {
        barrier();
        partial[own_thread()] = value;
        barrier();
        [[unroll]] for (uint i = 1; i < 8; i++) {
            if (i * distance < LANES) value = combine(value, partial[own_thread() ^ (i * distance)], maximum);
        }
    }
    return value;
}

float row_sum(float value) { return row_reduce(value, false); }
float row_max(float value) { return row_reduce(value, true); }

// False if the whole workgroup has no row left. Otherwise `row` may still lie past the end.
bool find_row(out int row, out uint lane) {
    int group_row = first_row() + int(group_index() * (THREADS / LANES));
    row = group_row + int(own_thread() / LANES);
    lane = own_thread() % LANES;
    return group_row < end_row();
}

float total(Vec8 value) { return dot(value[0] + value[1], vec4(1.0)); }
