// The buffer that the host reads after a chunk.

layout(set = 0, binding = 3) restrict writeonly buffer Host {
    uint failed[256];  // set for each piece whose output is not finite
    float host[];      // without padded channels
};

// y.at counts values of this buffer.
void emit(int row, uint channel, float value) {
    host[y.at + row_index(y, row) * y.channels + channel] = value;
    if (not_finite(vec4(value)).x) failed[piece_index] = 1;
}
