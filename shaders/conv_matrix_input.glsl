// Stages conv_matrix.glsl's input in shared memory, a block of channels at a time,
// as [HALVES][position][BLOCK]. A fragment's rows lie PITCH apart, which is odd to avoid bank conflicts.

const uint STAGED = POSITIONS + (TAPS - 1) * SPREAD;
const uint PITCH = DOWN * BLOCK | 1, PLANE = (STAGED + DOWN - 1) / DOWN * PITCH;
// An invocation keeps to one vec8 of the block, and takes every SWEEP-th position.
const uint SWEEP = THREADS / BLOCK, FETCHES = (STAGED + SWEEP - 1) / SWEEP;

// The input is terms_scale times the sum of up to three tensors: x, and those at others_at.
layout(constant_id = 34) const uint TERMS_IN = 1;

Stored ahead[FETCHES], others_ahead[2 * FETCHES];  // the next block, in registers until stage() stores it

uint input_position() { return gl_LocalInvocationID.x / BLOCK; }
uint input_vec8() { return gl_LocalInvocationID.x % BLOCK; }

bool has_fetch(uint i) {
    bool in_sweep = THREADS % BLOCK == 0 || input_position() < SWEEP;
    return in_sweep && ((i + 1) * SWEEP <= STAGED || input_position() + i * SWEEP < STAGED);
}

#ifdef PACKED
uint fetch_rows[FETCHES];  // the address of each fetch's row, or ABSENT

void locate_fetches() {
    [[unroll]] for (uint i = 0; i < FETCHES; i++) {
        int row = locate(input_position() + i * SWEEP) - left;
        fetch_rows[i] = has_fetch(i) && find_input(row, 0) ? address(X_TYPE, x, row, 0) : ABSENT;
    }
}
#endif

#ifdef MODULATED
Vec8 modulation[2];  // the scale and the shift of x, as in modulate.comp
bool present[FETCHES];  // false for padding, which must stay zero despite the shift
#endif

// Starts reading a block, which arrives while the one before it is multiplied.
void prefetch(uint first_vec8) {
    int row = first_step - left + int(input_position()) * dilation;
    uint vec8 = first_vec8 + input_vec8();
    prefetch_snake(vec8);
#ifdef MODULATED
    Tensor scaling = Tensor(scaling_at, 2, 0, x.channels, 0);
    [[unroll]] for (int i = 0; i < 2; i++) modulation[i] = load(F32, scaling, i, min(vec8, vec8s(x) - 1));
#endif
    uint rows = vec8 < vec8s(x) ? clip_rows(x) : 0, at = address(X_TYPE, x, row, vec8);
    [[unroll]] for (uint i = 0; i < FETCHES; i++) {
#ifdef PACKED
        bool inside = fetch_rows[i] != ABSENT && vec8 < vec8s(x);
        at = fetch_rows[i] + vec8 * HALVES;
#else
        bool inside = has_fetch(i) && uint(row) < rows;
        if (EDGE != ZERO) ahead[i] = fetch_input(row, has_fetch(i) ? vec8 : vec8s(x));
        else
#endif
        ahead[i] = inside ? fetch(X_TYPE, at) : NOTHING;
#ifdef MODULATED
        present[i] = inside;
#endif
        if (TERMS_IN > 1) others_ahead[2 * i] = inside ? fetch(X_TYPE, at + (others_at[0] - x.at)) : NOTHING;
        if (TERMS_IN > 2) others_ahead[2 * i + 1] = inside ? fetch(X_TYPE, at + (others_at[1] - x.at)) : NOTHING;
        row += int(SWEEP) * dilation;
        at += SWEEP * dilation * row_pitch(X_TYPE, x);
    }
}

Stored summed(uint i) {
    if (TERMS_IN == 1) return ahead[i];
    Vec8 sum = unpack(X_TYPE, ahead[i]) + unpack(X_TYPE, others_ahead[2 * i]);
    if (TERMS_IN > 2) sum += unpack(X_TYPE, others_ahead[2 * i + 1]);
    return pack(X_TYPE, sum * terms_scale);
}

// In fp16 arithmetic, leaky() takes a third of the instructions. The slope is at most 1.
f16vec2 half_leaky(f16vec2 pair, float slope) { return max(pair, pair * float16_t(slope)); }

Stored activated(Stored stored) {
    if (!LEAKY_INPUT && !SNAKE_INPUT) return stored;
    if (X_TYPE != F16 || SNAKE_INPUT) return pack(X_TYPE, activate_input(stored));
    [[unroll]] for (uint i = 0; i < 4; i++) {
        stored.low[i] = packFloat2x16(half_leaky(unpackFloat2x16(stored.low[i]), input_slope));
    }
    return stored;
}

uint staged_at(uint position) { return position % DOWN * BLOCK + position / DOWN * PITCH; }

void stage() {
    [[unroll]] for (uint i = 0; i < FETCHES; i++) {
        uint at = staged_at(input_position() + i * SWEEP % DOWN) + i * SWEEP / DOWN * PITCH + input_vec8();
#ifdef MODULATED
        Vec8 scaled = matrixCompMult(unpack(X_TYPE, ahead[i]), modulation[0]) + modulation[1];
        Stored value = present[i] ? pack(X_TYPE, activate_input(scaled)) : NOTHING;
#else
        Stored value = activated(summed(i));
#endif
        if (has_fetch(i) && HALVES == 1) scratch[at] = value.low;
        if (has_fetch(i) && HALVES == 2) {
            Vec8 high = high_half(value);
            scratch[at] = pack(F16, high).low;
            scratch[at + PLANE] = pack(F16, unpack(F32, value) - high).low;
        }
    }
}

// The input fragment that starts `shift` positions into this subgroup's rows. `part` is the high or low half.
Inputs load_inputs(uint shift, uint part, uint vec8) {
    Inputs fragment;
    uint at = part * PLANE + staged_at(shift) + down * M * PITCH + vec8;
    coopMatLoad(fragment, scratch, at, PITCH, ROW_MAJOR);
    return fragment;
}
