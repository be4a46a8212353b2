// The buffer that the host fills before a window and reads after it.

layout(set = 0, binding = 2) restrict buffer Host {
    Piece host_pieces[256];  // copied to the table
    uint failed[256];        // set for each piece whose output is not finite
    float host[];            // inputs from 0, then outputs from y.at; neither has padded channels
};

void emit(int row, uint channel, float value) {
    host[y.at + uint(piece.base * y.rate + row) * y.channels + channel] = value;
    if (not_finite(vec4(value)).x) failed[gl_WorkGroupID.z] = 1;
}
