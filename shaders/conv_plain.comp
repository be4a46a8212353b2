#version 450
// The convolution of conv.glsl with fp32 multiply-adds: for fp32, and for GPUs without matrix units.
// An invocation sums RUN neighbouring positions of one column octet.
// w: [input channels, TAPS, columns] in fp32

#include "conv.glsl"

layout(constant_id = 11) const uint RUN = 8;     // a multiple of 4
layout(constant_id = 12) const uint ACROSS = 8;  // column octets per workgroup
// Invocations that split each octet of input channels, 1 or 8. The latter keeps the GPU busy on short clips.
layout(constant_id = 13) const uint DEEP = 1;

const uint LAYER = THREADS / DEEP, POSITIONS = LAYER / ACROSS * RUN;
const uint WINDOW = (RUN + TAPS + 2) / 4;  // vectors of positions that one run reads
const uint PITCH = (POSITIONS - RUN) / 4 + WINDOW;
const uint FETCHES = (PITCH + THREADS - 1) / THREADS;

// One octet of the tile's input, as [channel][position].
shared vec4 staged[8 * PITCH];
shared Octet partial[DEEP == 1 ? 1 : THREADS];

int first_step;
Stored ahead[4 * FETCHES];

// Starts reading an octet of the input, which arrives while the one before it is multiplied.
void prefetch(uint octet) {
    prefetch_snake(octet);
    [[unroll]] for (uint i = 0; i < 4 * FETCHES; i++) {
        uint position = 4 * (gl_LocalInvocationID.x + i / 4 * THREADS) + i % 4;
        if (position < 4 * PITCH) ahead[i] = fetch_input(first_step - left + int(position) * dilation, octet);
    }
}

void stage() {
    [[unroll]] for (uint i = 0; i < FETCHES; i++) {
        uint vector = gl_LocalInvocationID.x + i * THREADS;
        Octet rows[4];
        [[unroll]] for (uint r = 0; r < 4; r++) rows[r] = entering(ahead[4 * i + r]);
        [[unroll]] for (uint part = 0; part < 2; part++) {
            mat4 channels = transpose(mat4(rows[0][part], rows[1][part], rows[2][part], rows[3][part]));
            [[unroll]] for (uint c = 0; c < 4; c++) {
                if (vector < PITCH) staged[(4 * part + c) * PITCH + vector] = channels[c];
            }
        }
    }
}

// Complete in the first LAYER invocations alone.
Octet summed_in_depth(Octet sum) {
    if (DEEP == 1) return sum;
    barrier();
    partial[gl_LocalInvocationID.x] = sum;
    barrier();
    [[unroll]] for (uint deep = 1; deep < DEEP; deep++) sum += partial[gl_LocalInvocationID.x % LAYER + deep * LAYER];
    return sum;
}

void main() {
    uint column;
    if (!find_tile(POSITIONS, ACROSS, first_step, column)) return;
    column += gl_LocalInvocationID.x % ACROSS;
    uint first_position = gl_LocalInvocationID.x % LAYER / ACROSS * RUN;
    uint deep = DEEP == 1 ? 0 : gl_LocalInvocationID.x / LAYER;
    uint w_pitch = 2 * column_octets();
    uint w_at = kernel_at() + deep * TAPS * w_pitch + 2 * min(column, column_octets() - 1);

    Octet sums[RUN];
    [[unroll]] for (uint i = 0; i < RUN; i++) sums[i] = ZEROS;
    prefetch(0);
    [[dont_unroll]] for (uint octet = 0; octet < octets(x); octet++) {
        barrier();
        stage();
        barrier();
        prefetch(octet + 1);
        [[dont_unroll]] for (uint c = deep; c < 8; c += DEEP) {
            vec4 window[WINDOW];
            [[unroll]] for (uint i = 0; i < WINDOW; i++) window[i] = staged[c * PITCH + first_position / 4 + i];
            [[unroll]] for (uint tap = 0; tap < TAPS; tap++) {
                Octet w = widen(F32, Stored(weights[w_at], weights[w_at + 1]));
                w_at += w_pitch;
                [[unroll]] for (uint i = 0; i < RUN; i++) sums[i] += w * window[(i + tap) / 4][(i + tap) % 4];
            }
            w_at += (DEEP - 1) * TAPS * w_pitch;
        }
    }

    find_column(first_step + int(first_position) * dilation, deep == 0 ? column : column_octets());
    [[unroll]] for (uint i = 0; i < RUN; i++) finish(i, summed_in_depth(sums[i]), fetch_residual(i));
}
