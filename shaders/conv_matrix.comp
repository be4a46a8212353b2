#version 450
// The convolution of conv.glsl on cooperative matrices: fp16 products, fp32 sums.
// An fp32 input is split into high and low fp16 halves, as are its weights, for three products in all.
//
// A subgroup sums DOWN x ACROSS fragments. Row m of its fragment i is position m * DOWN + i, so moving
// on by one tap turns fragment i + 1 into fragment i: each tap loads one new input fragment, not DOWN.
// w: [column fragments, channel fragments, TAPS, HALVES, LANE_LOADS, SUBGROUP] of 8 values

#include "conv.glsl"
#include "fragments.glsl"

layout(constant_id = 11) const uint DOWN = 4;
layout(constant_id = 12) const uint ACROSS = 2;
// Subgroups along positions, columns and input channels. The last keeps the GPU busy on short clips.
layout(constant_id = 13) const uint GROUPS_DOWN = 2;
layout(constant_id = 14) const uint GROUPS_ACROSS = 2;
layout(constant_id = 15) const uint GROUPS_DEEP = 1;
layout(constant_id = 16) const uint DEPTH = 2;  // channel fragments per subgroup between barriers
layout(constant_id = 17) const uint LANE_LOADS = 1;
layout(constant_id = 18) const uint SHARED_VECTORS = 1024;
layout(constant_id = 19) const bool UNROLL = true;  // a software driver takes minutes over unrolled matrices

const uint HALVES = X_TYPE == F32 ? 2 : 1;
const uint POSITIONS = GROUPS_DOWN * DOWN * M;
const uint BLOCK = GROUPS_DEEP * DEPTH * K / 8;  // input octets between barriers
const uint STAGED = (POSITIONS + TAPS - 1) * BLOCK;
const uint FETCHES = (STAGED + THREADS - 1) / THREADS;
const uint FRAGMENT_VECTORS = LANE_LOADS * SUBGROUP;

// First the input, as [HALVES][position % DOWN][position / DOWN][PITCH]. Odd pitches avoid bank conflicts.
const uint PITCH = BLOCK | 1;
const uint PLANE = (GROUPS_DOWN * M + (TAPS + DOWN - 2) / DOWN) * PITCH;
// Then one row of fragments per subgroup, as [subgroup][M][SUMS_PITCH], on its way out.
const uint SUMS_OCTETS = ACROSS * N / 8;
const uint SUMS_PITCH = 2 * SUMS_OCTETS + 1;
shared uvec4 scratch[SHARED_VECTORS];

int first_step;
uint first_column;
uint down, across, deep;  // this subgroup's place in the workgroup
Stored ahead[FETCHES];
uint w_at[ACROSS];
Inputs window[DOWN * HALVES];
Sums sums[DOWN * ACROSS];

uint channel_fragments() { return (8 * octets(x) + K - 1) / K; }

// Starts reading a block of the input, which arrives while the one before it is multiplied.
void prefetch(uint first_octet) {
    [[unroll]] for (uint i = 0; i < FETCHES; i++) {
        uint item = gl_LocalInvocationID.x + i * THREADS;
        int row = first_step - left + int(item / BLOCK) * dilation;
        if ((i + 1) * THREADS <= STAGED || item < STAGED) ahead[i] = fetch_input(row, first_octet + item % BLOCK);
    }
}

void stage() {
    if (input_slope != 1.0) {
        [[unroll]] for (uint i = 0; i < FETCHES; i++) {
            ahead[i] = narrow(X_TYPE, leaky(widen(X_TYPE, ahead[i]), input_slope));
        }
    }
    [[unroll]] for (uint i = 0; i < FETCHES; i++) {
        uint item = gl_LocalInvocationID.x + i * THREADS, position = item / BLOCK;
        uint at = position % DOWN * PLANE + position / DOWN * PITCH + item % BLOCK;
        bool inside = (i + 1) * THREADS <= STAGED || item < STAGED;
        if (inside && HALVES == 1) scratch[at] = ahead[i].low;
        if (inside && HALVES == 2) {
            // Rounded by its bits: Mesa optimises a conversion to fp16 and back away, and the low half with it.
            Octet high = widen(F32, Stored((ahead[i].low + 0x1000u) & ~0x1fffu, (ahead[i].high + 0x1000u) & ~0x1fffu));
            scratch[at] = narrow(F16, high).low;
            scratch[at + DOWN * PLANE] = narrow(F16, widen(F32, ahead[i]) - high).low;
        }
    }
}

// The fragment whose first row is this subgroup's position `shift`.
Inputs load_inputs(uint shift, uint part, uint octet) {
    Inputs fragment;
    uint at = (part * DOWN + shift % DOWN) * PLANE + (down * M + shift / DOWN) * PITCH + octet;
    coopMatLoad(fragment, scratch, at, PITCH, ROW_MAJOR);
    return fragment;
}

Kernel load_kernel(uint at) {
    Kernel fragment;
    [[unroll]] for (uint i = 0; i < LANE_LOADS; i++) {
        uvec4 words = weights[at + i * SUBGROUP + gl_SubgroupInvocationID];
        [[unroll]] for (uint j = 0; j < 4; j++) {
            fragment[8 * i + 2 * j] = factors(words[j]).x;
            fragment[8 * i + 2 * j + 1] = factors(words[j]).y;
        }
    }
    return fragment;
}

// One tap: `window` moves on by a position and meets the tap's weights.
void multiply(uint tap, uint octet, uint w_offset) {
    [[unroll]] for (uint i = 0; i < DOWN * HALVES; i++) {
        if (i < (DOWN - 1) * HALVES) window[i] = window[(i + HALVES) % (DOWN * HALVES)];
        else window[i] = load_inputs(DOWN - 1 + tap, i % HALVES, octet);
    }
    [[unroll]] for (uint j = 0; j < ACROSS; j++) {
        [[unroll]] for (uint w_part = 0; w_part < HALVES; w_part++) {
            Kernel w = load_kernel(w_at[j] + w_offset + (tap * HALVES + w_part) * FRAGMENT_VECTORS);
            // Low times low is below fp32's precision.
            [[unroll]] for (uint part = 0; part < HALVES - w_part; part++) {
                [[unroll]] for (uint i = 0; i < DOWN; i++) {
                    sums[i * ACROSS + j] = coopMatMulAdd(window[i * HALVES + part], w, sums[i * ACROSS + j]);
                }
            }
        }
    }
}

// All taps of this subgroup's d-th channel fragment in a block. Beyond the last channel the input is zero,
// so any weights will do.
void multiply_taps(uint block_octet, uint d) {
    uint octet = (d * GROUPS_DEEP + deep) * K / 8;
    uint w_offset = min(8 * (block_octet + octet) / K, channel_fragments() - 1) * TAPS * HALVES * FRAGMENT_VECTORS;
    [[unroll]] for (uint i = HALVES; i < DOWN * HALVES; i++) window[i] = load_inputs(i / HALVES - 1, i % HALVES, octet);
    if (UNROLL) [[unroll]] for (uint tap = 0; tap < TAPS; tap++) multiply(tap, octet, w_offset);
    else [[dont_unroll]] for (uint tap = 0; tap < TAPS; tap++) multiply(tap, octet, w_offset);
}

// Sums leave through shared memory, one row of fragments per round. There the subgroups that split the
// input channels meet as a team, and each invocation can pick up whole octets of a known row.
const uint TEAM = GROUPS_DEEP * SUBGROUP, ROUND_OCTETS = M * SUMS_OCTETS;
const uint ITEMS = (ROUND_OCTETS + TEAM - 1) / TEAM;  // octets per invocation and round
const uint LEAD = Y_TYPE == F32 || DOWN < 4 ? 2 : 4;  // rounds by which a residual is read early

Stored residuals[LEAD * ITEMS];

void wait_for_team() {
    if (GROUPS_DEEP > 1) barrier();
    else controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}

// This invocation's n-th octet of any round.
uint round_octet(uint n) { return deep * SUBGROUP + gl_SubgroupInvocationID + n * TEAM; }

Target round_target(uint round, uint n) {
    uint item = round_octet(n), position = (down * M + item / SUMS_OCTETS) * DOWN + round;
    Target to = target(first_step + int(position) * dilation, first_column + item % SUMS_OCTETS);
    to.wanted = to.wanted && round < DOWN && (ROUND_OCTETS % TEAM == 0 || item < ROUND_OCTETS);
    return to;
}

Octet team_sum(uint at) {
    Octet sum = widen(F32, Stored(scratch[at], scratch[at + 1]));
    if (GROUPS_DEEP == 1) return sum;
    [[unroll]] for (uint mate = 1; mate < GROUPS_DEEP; mate++) {
        at += M * SUMS_PITCH;
        sum += widen(F32, Stored(scratch[at], scratch[at + 1]));
    }
    return sum;
}

// Takes the front of `sums` and `residuals` and moves the rest up. Indexed by the round, they would leave
// the registers whenever a compiler declines to unroll, which makes the whole kernel ten times slower.
void write_round(uint round) {
    uint own_at = gl_SubgroupID * M * SUMS_PITCH, team_at = own_at - deep * M * SUMS_PITCH;
    [[unroll]] for (uint s = 0; s < DOWN * ACROSS; s++) {
        if (s < ACROSS) coopMatStore(WideSums(sums[s]), scratch, own_at + s * N / 4, SUMS_PITCH, ROW_MAJOR);
        if (s + ACROSS < DOWN * ACROSS) sums[s] = sums[(s + ACROSS) % (DOWN * ACROSS)];
    }
    wait_for_team();
    [[unroll]] for (uint r = 0; r < LEAD * ITEMS; r++) {
        uint n = r % ITEMS;
        if (r < ITEMS) {
            uint item = round_octet(n) % ROUND_OCTETS, octet = item % SUMS_OCTETS;
            Octet sum = team_sum(team_at + item / SUMS_OCTETS * SUMS_PITCH + 2 * octet);
            finish(round_target(round, n), first_column + octet, sum, residuals[r]);
        }
        if (r < (LEAD - 1) * ITEMS) residuals[r] = residuals[(r + ITEMS) % (LEAD * ITEMS)];
        else residuals[r] = fetch_residual(round_target(round + LEAD, n));
    }
    wait_for_team();
}

void write_out() {
    [[unroll]] for (uint r = 0; r < LEAD * ITEMS; r++) {
        residuals[r] = fetch_residual(round_target(r / ITEMS, r % ITEMS));
    }
    if (UNROLL) [[unroll]] for (uint round = 0; round < DOWN; round++) write_round(round);
    else [[dont_unroll]] for (uint round = 0; round < DOWN; round++) write_round(round);
}

void main() {
    find_tile(POSITIONS, GROUPS_ACROSS * SUMS_OCTETS, first_step, first_column);
    if (first_step >= end_step()) return;
    deep = gl_SubgroupID % GROUPS_DEEP;
    across = gl_SubgroupID / GROUPS_DEEP % GROUPS_ACROSS;
    down = gl_SubgroupID / (GROUPS_DEEP * GROUPS_ACROSS);
    first_column += across * SUMS_OCTETS;
    bool busy = first_column < column_octets() && first_step + int(down * DOWN * M) * dilation < end_step();

    // A tile that overhangs the last column repeats it, and its sums are dropped.
    [[unroll]] for (uint j = 0; j < ACROSS; j++) {
        uint fragment = min(8 * first_column / N + j, (8 * column_octets() - 1) / N);
        w_at[j] = kernel_at() + fragment * channel_fragments() * TAPS * HALVES * FRAGMENT_VECTORS;
    }

    [[unroll]] for (uint s = 0; s < DOWN * ACROSS; s++) sums[s] = Sums(0.0);
    prefetch(0);
    [[dont_unroll]] for (uint octet = 0; octet < octets(x); octet += BLOCK) {
        stage();
        barrier();
        if (octet + BLOCK < octets(x)) prefetch(octet + BLOCK);
        if (busy && UNROLL) [[unroll]] for (uint d = 0; d < DEPTH; d++) multiply_taps(octet, d);
        if (busy && !UNROLL) [[dont_unroll]] for (uint d = 0; d < DEPTH; d++) multiply_taps(octet, d);
        barrier();
    }
    write_out();
}
