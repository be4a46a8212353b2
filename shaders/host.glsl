// The buffer that the host reads after a chunk.

layout(set = 0, binding = 3) restrict writeonly buffer Host {
    uint failed[256];  // set for each piece whose output is not finite
    float host[];      // without padded channels
};

void emit(int row, uint channel, float value) {
    host[uint(piece.base * y.rate + row) * y.channels + channel] = value;
    if (not_finite(vec4(value)).x) failed[gl_WorkGroupID.z] = 1;
}
