#version 450
// Reports which elements of a [K, N] weight fragment each invocation holds, which Vulkan leaves to the driver.
// With weights packed in that order, a fragment is one 16-byte load per invocation.
// host: the count per invocation, then [SUBGROUP, count] indices k * N + n

#include "kernel.glsl"
#include "fragments.glsl"
#include "host.glsl"

shared uvec4 indices[K * N / 8];

void main() {
    for (uint i = gl_SubgroupInvocationID; i < K * N / 8; i += SUBGROUP) {
        indices[i] = pack(F16, Vec8(0, 1, 2, 3, 4, 5, 6, 7) + float(8 * i)).low;
    }
    barrier();
    WeightFragment fragment;
    coopMatLoad(fragment, indices, 0, N / 8, ROW_MAJOR);
    int count = fragment.length();
    if (gl_SubgroupInvocationID == 0) host[0] = float(count);
    for (int i = 0; i < count; i++) host[1 + gl_SubgroupInvocationID * count + i] = float(fragment[i]);
}
