// What every kernel shares: its buffers, its first arguments, and which rows it must compute.
//
// Tensors are [time, channel] in one buffer, the arena. Each row is padded to whole vec8s with finite values.
// A dispatch covers several pieces, one for each z of the grid. A piece is a clip, or a slice of one with
// enough context. Lengths come from the piece table, so that recorded commands serve many lengths: a
// dispatch may be larger than its work, and surplus invocations just return.
//
// Define ARGUMENTS before including this to append push constants.

#extension GL_EXT_control_flow_attributes : require
#include "storage.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint THREADS = 64;
layout(constant_id = 1) const uint X_TYPE = F32;
layout(constant_id = 2) const uint Y_TYPE = F32;
// y is stored times this, if its values are too small for 16 bits. The next kernel divides it out.
layout(constant_id = 60) const uint Y_GAIN = 1;

const uint ZERO = 0, REPEAT = 1, REFLECT = 2;
layout(constant_id = 3) const uint EDGE = ZERO;

struct Piece {
    int frames;       // its length as a clip
    int first, last;  // the output frames that are wanted
    int base;         // the frame at which it starts in every tensor, not counting their gaps
};

struct Tensor {
    uint at;          // in 16-byte units
    int rate, extra;  // a clip has frames * rate + extra rows
    uint channels;
    int gap;          // further rows from one piece to the next. A stream's history lies in them
};

// A kernel never writes the tensors that it reads, so the two views of the arena do not overlap.
layout(set = 0, binding = 0) restrict readonly buffer ArenaIn { uvec4 arena_in[]; };
layout(set = 0, binding = 0) restrict writeonly buffer ArenaOut { uvec4 arena_out[]; };
layout(set = 0, binding = 1) uniform Table { Piece pieces[256]; uvec4 state_indices[64]; };
layout(set = 1, binding = 0) restrict readonly buffer Weights { uvec4 weights[]; };

#ifndef ARGUMENTS
#define ARGUMENTS
#endif
layout(push_constant) uniform Arguments {
    Tensor x, y;                        // the first input, and the output
    int halo_start, halo_stop;          // rows of y that later kernels need around the wanted frames
    uint weights_base, weights_stride;  // the stride is for weights that each piece has of its own
    int row_start, row_stop;            // bounds on y's rows, where several dispatches share them
    ARGUMENTS
};

#ifdef PACKED
uint piece_index;  // a workgroup takes rows of several pieces, and sets this for each
#else
#define piece_index gl_WorkGroupID.z
#endif
#define piece pieces[piece_index]
#define weights_at (weights_base + gl_WorkGroupID.z * weights_stride)

// An axis holds only 65,535 workgroups for certain, so x and y count together.
uint group_index() { return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x; }
uint thread_index() { return group_index() * THREADS + gl_LocalInvocationID.x; }

uint vec8s(Tensor tensor) { return (tensor.channels + 7) / 8; }
int clip_rows(Tensor tensor) { return piece.frames * tensor.rate + tensor.extra; }
int first_row() { return max(piece.first * y.rate + halo_start, row_start); }
int end_row() { return min(min(piece.last * y.rate + halo_stop, row_stop), clip_rows(y)); }

// For kernels with one invocation per vec8 of y. False if there is none left for this one.
bool find_output(out int row, out uint vec8) {
    row = first_row() + int(thread_index() / vec8s(y));
    vec8 = thread_index() % vec8s(y);
    return row < end_row();
}

// The distance from one row to the next, in 16-byte units.
uint row_pitch(uint type, Tensor tensor) { return vec8s(tensor) * (type == F32 ? 2 : 1); }

// Where a row of this piece lies among those of all pieces.
uint row_index(Tensor tensor, int row) { return piece.base * tensor.rate + piece_index * tensor.gap + row; }

uint address(uint type, Tensor tensor, int row, uint vec8) {
    return tensor.at + (row_index(tensor, row) * vec8s(tensor) + vec8) * (type == F32 ? 2 : 1);
}

Stored fetch(uint type, uint at) {
    if (type == F32) return Stored(arena_in[at], arena_in[at + 1]);
    return Stored(arena_in[at], uvec4(0));
}

Stored fetch(uint type, Tensor tensor, int row, uint vec8) { return fetch(type, address(type, tensor, row, vec8)); }

Vec8 load(uint type, Tensor tensor, int row, uint vec8) { return unpack(type, fetch(type, tensor, row, vec8)); }

// Maps a row outside the clip to the one that the padding rule reads. False if the padding is zero.
bool find_input(inout int row, uint vec8) {
    int last = clip_rows(x) - 1;
    if (EDGE == REFLECT) row = last - abs(last - abs(row));
    if (EDGE == REPEAT) row = clamp(row, 0, last);
    return uint(row) < uint(clip_rows(x)) && vec8 < vec8s(x);
}

// Reads any row of x without unpacking it, so that the shader need not wait for memory yet.
Stored fetch_input(int row, uint vec8) { return find_input(row, vec8) ? fetch(X_TYPE, x, row, vec8) : NOTHING; }

// Reads and unpacks any row of x. It has no branch, so that the compiler can overlap several such reads.
Vec8 load_input(int row, uint vec8) {
    bool found = find_input(row, vec8);
    Stored stored = fetch(X_TYPE, found ? address(X_TYPE, x, row, vec8) : 0);
    uint mask = found ? ~0u : 0u;
    return unpack(X_TYPE, Stored(stored.low & mask, stored.high & mask));
}

// Another tensor with y's rows.
Tensor like_output(uint at, uint channels) { return Tensor(at, y.rate, y.extra, channels, y.gap); }
Tensor like_output(uint at) { return like_output(at, y.channels); }

void store(uint at, Vec8 value) {
    Stored stored = pack(Y_TYPE, Y_GAIN == 1 ? value : value * float(Y_GAIN));
    arena_out[at] = stored.low;
    if (Y_TYPE == F32) arena_out[at + 1] = stored.high;
}

void store(int row, uint vec8, Vec8 value) { store(address(Y_TYPE, y, row, vec8), value); }

// The index-th vec8 of this kernel's fp32 parameters.
Vec8 parameter(uint index) {
    return unpack(F32, Stored(weights[weights_at + 2 * index], weights[weights_at + 2 * index + 1]));
}

// Replaces what lies beyond a tensor's last channel.
Vec8 padded(Vec8 value, Tensor tensor, uint vec8, float padding) {
    if (8 * vec8 + 8 <= tensor.channels) return value;
    uvec4 channel = 8 * vec8 + uvec4(0, 1, 2, 3), limit = uvec4(tensor.channels);
    return Vec8(mix(vec4(padding), value[0], lessThan(channel, limit)),
                 mix(vec4(padding), value[1], lessThan(channel + 4, limit)));
}
