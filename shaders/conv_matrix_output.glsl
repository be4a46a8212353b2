// Writes conv_matrix.glsl's sums to y, in rounds of ROUND rows of fragments.
// Each round passes through shared memory, as [deep][ROUND][GROUPS_DOWN * M][SUMS_PITCH]. That is where the
// partial sums of split-K are added up. It also lets neighbouring invocations take neighbouring vec8s and
// positions, so that their stores coalesce. An item is one vec8 that an invocation writes in a round.

const uint SUMS_PITCH = 2 * TILE_VEC8S + 2, SUMS_PLANE = GROUPS_DOWN * M * SUMS_PITCH;
const uint LINES = THREADS / TILE_VEC8S / ROUND;  // of each plane, that the workgroup takes at once
const uint ITEMS = (GROUPS_DOWN * M + LINES - 1) / LINES;
const uint ROUNDS = DOWN / ROUND;

Stored residuals[ROUNDS * ITEMS];  // all read at once, so that no round waits for memory

uint output_column() { return gl_LocalInvocationID.x % TILE_VEC8S; }
uint output_plane() { return gl_LocalInvocationID.x / TILE_VEC8S % ROUND; }
uint output_line(uint item) { return gl_LocalInvocationID.x / TILE_VEC8S / ROUND + item * LINES; }

bool has_item(uint item) {
    bool in_sweep = THREADS % (TILE_VEC8S * ROUND) == 0 || output_line(0) < LINES;
    return in_sweep && ((item + 1) * LINES <= GROUPS_DOWN * M || output_line(item) < GROUPS_DOWN * M);
}

// An item's position, counted from this invocation's first one.
uint item_position(uint round, uint item) { return item * LINES * DOWN + round * ROUND; }

#ifdef PACKED
void prepare_output(uint positions) {}  // each item may lie in another piece, so nothing is known in advance

void write_item(uint round, uint item, Vec8 sum) {
    uint position = output_line(0) * DOWN + output_plane() + item_position(round, item);
    find_column(locate(position), first_column + output_column());
    finish(0, sum, fetch_residual(0));
}
#else
// Starts reading the bias and the residuals. Only the tile's first `positions` will be written.
void prepare_output(uint positions) {
    find_column(first_step + int(output_line(0) * DOWN + output_plane()) * dilation, first_column + output_column());
    if (positions < POSITIONS) own.rows = min(own.rows, first_step + positions - first_row());
    [[unroll]] for (uint i = 0; i < ROUNDS * ITEMS; i++) residuals[i] = fetch_residual(item_position(i / ITEMS, i % ITEMS));
}

void write_item(uint round, uint item, Vec8 sum) { finish(item_position(round, item), sum, residuals[item]); }
#endif

Vec8 summed_in_depth(uint at) {
    Vec8 sum = unpack(F32, Stored(scratch[at], scratch[at + 1]));
    if (GROUPS_DEEP == 1) return sum;
    [[unroll]] for (uint mate = 1; mate < GROUPS_DEEP; mate++) {
        at += ROUND * SUMS_PLANE;
        sum += unpack(F32, Stored(scratch[at], scratch[at + 1]));
    }
    return sum;
}

// Writes the first elements of `sums` and `residuals`, and shifts the rest forward. Indexing them by the round
// would spill them to memory if a compiler did not unroll the loop, which makes the kernel ten times slower.
void write_round(uint round) {
    uint own_at = deep * ROUND * SUMS_PLANE + down * M * SUMS_PITCH + across * ACROSS * N / 4;
    [[unroll]] for (uint s = 0; s < DOWN * ACROSS; s++) {
        uint at = own_at + s / ACROSS * SUMS_PLANE + s % ACROSS * N / 4;
        if (s < ROUND * ACROSS) coopMatStore(Fp32Sums(sums[s]), scratch, at, SUMS_PITCH, ROW_MAJOR);
        if (s + ROUND * ACROSS < DOWN * ACROSS) sums[s] = sums[(s + ROUND * ACROSS) % (DOWN * ACROSS)];
    }
    barrier();
    [[unroll]] for (uint item = 0; item < ITEMS; item++) {
        uint at = output_plane() * SUMS_PLANE + output_line(item) * SUMS_PITCH + 2 * output_column();
        if (has_item(item)) write_item(round, item, summed_in_depth(at));
    }
    [[unroll]] for (uint i = 0; i < ROUNDS * ITEMS; i++) residuals[i] = residuals[(i + ITEMS) % (ROUNDS * ITEMS)];
    if (round + 1 < ROUNDS) barrier();
}

void write_output() {
    if (ROUNDS == 1) write_round(0);
    else if (UNROLL) [[unroll]] for (uint round = 0; round < ROUNDS; round++) write_round(round);
    else [[dont_unroll]] for (uint round = 0; round < ROUNDS; round++) write_round(round);
}
