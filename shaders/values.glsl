// Reads and writes single values and pairs of channels, through further views of the same buffers.

layout(set = 0, binding = 0) restrict readonly buffer WordsIn { uint words_in[]; };
layout(set = 0, binding = 0) restrict writeonly buffer WordsOut { uint words_out[]; };
layout(set = 0, binding = 0) restrict readonly buffer PairsIn { uvec2 pairs_in[]; };
layout(set = 0, binding = 0) restrict writeonly buffer PairsOut { vec2 pairs_out[]; };
layout(set = 1, binding = 0) restrict readonly buffer WeightValues { float weight_values[]; };
layout(set = 1, binding = 0) restrict readonly buffer WeightPairs { vec2 weight_pairs[]; };

// An address that counts pairs of channels.
uint pair_address(uint type, Tensor tensor, int row, uint pair) {
    return address(type, tensor, row, 0) * (type == F32 ? 2 : 4) + pair;
}

uvec2 fetch_pair(uint type, uint at) { return type == F32 ? pairs_in[at] : uvec2(words_in[at], 0); }
vec2 unpack_pair(uint type, uvec2 stored) { return type == F32 ? uintBitsToFloat(stored) : unpack(type, stored.x); }

void store_pair(uint at, vec2 value) {
    if (Y_TYPE == F32) pairs_out[at] = value;
    else words_out[at] = pack(Y_TYPE, value);
}

// One value of x, or of another tensor that is stored as x is.
float value_at(Tensor tensor, int row, uint channel) {
    if (X_TYPE == F32) return uintBitsToFloat(words_in[4 * address(F32, tensor, row, 0) + channel]);
    vec2 pair = unpack(X_TYPE, words_in[pair_address(X_TYPE, tensor, row, channel / 2)]);
    return channel % 2 == 0 ? pair.x : pair.y;
}
