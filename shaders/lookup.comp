#version 450
// y = the table's rows for the tokens in x's channels from `first` on, summed or side by side.
// A token that is not a row of the table gives zeros.
// weights: table [codebooks, size, width], the width padded to whole octets

#define ARGUMENTS uint first, codebooks, size, width;
#include "kernel.glsl"
#include "values.glsl"

layout(constant_id = 10) const bool SUMMED = true;

layout(set = 1, binding = 0) restrict readonly buffer WeightValues { float weight_values[]; };

// The octet at which a token's row begins. It lies in the table even where the result is false.
bool find_entry(int row, uint codebook, out uint at) {
    uint token = uint(int(input_value(row, first + codebook)));
    at = (codebook * size + min(token, size - 1)) * ((width + 7) / 8);
    return token < size;
}

void main() {
    int row;
    uint octet, at;
    if (!find_output(row, octet)) return;
    Octet result = ZEROS;
    if (SUMMED) {
        for (uint codebook = 0; codebook < codebooks; codebook++) {
            if (find_entry(row, codebook, at)) result += parameter(at + octet);
        }
    } else {
        [[unroll]] for (uint i = 0; i < 8; i++) {
            uint channel = 8 * octet + i;
            if (channel < y.channels && find_entry(row, channel / width, at)) {
                result[i / 4][i % 4] = weight_values[4 * weights_at + 8 * at + channel % width];
            }
        }
    }
    store(row, octet, result);
}
