// The buffer that the host reads after a chunk.

layout(set = 0, binding = 3) restrict writeonly buffer Host {
    uint failed[256];  // set for each piece whose output is not finite
    float host[];      // without padded channels
};
