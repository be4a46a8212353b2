// Sines of any size. Vulkan promises sin() only to 2^-11 and only on [-pi, pi], so these reduce the
// range themselves and use minimax polynomials. Angles are in half turns: radians / pi.

const float INVERSE_PI = 0.318309886;

// sin(pi * t), within 2e-7.
vec4 sin_half_turns(vec4 t) {
    t -= 2.0 * roundEven(0.5 * t);
    t = mix(t, sign(t) - t, greaterThan(abs(t), vec4(0.5)));
    vec4 z = t * t;
    return t * (3.14159264 + z * (-5.16770968 + z * (2.55006972 + z * (-0.59824207 + z * 0.07756025))));
}

// sin(pi * t)^2 / t^2 on [-1/2, 1/2], by powers of t^2. The error is relative, so a huge gain does not
// amplify it: 5e-5 for a 16-bit result, and fp32's own otherwise.
const uint TERMS = Y_TYPE == F32 ? 6 : 4;
const float COARSE[6] = {9.8690893, -32.414358, 41.716654, -23.871938, 0.0, 0.0};
const float FINE[6] = {9.8696043, -32.469662, 42.726927, -30.098552, 13.037105, -3.3361998};

// The device's own sin() is as good as the coarse polynomial at any angle, and halves a snake's instructions.
layout(constant_id = 59) const bool EXACT_SINE = false;
const bool OWN_SINE = EXACT_SINE && Y_TYPE != F32;

// x + sin(pi * frequency * x)^2 * gain, for two channels.
struct Snake {
    vec2 frequency, terms[6];
#ifdef LATE_GAIN
    vec2 gain;  // is applied last, so that the terms are constants. Those of a vec8 would take 48 registers
#endif
};

// `parameters` holds the two frequencies, and then the two gains.
Snake make_snake(vec4 parameters) {
    Snake made;
    precise vec2 in_radians = parameters.xy * 3.14159265;
    made.frequency = OWN_SINE ? in_radians : parameters.xy;
#ifdef LATE_GAIN
    made.gain = parameters.zw;
    if (!OWN_SINE) parameters.zw = vec2(1.0);
#endif
    [[unroll]] for (uint i = 0; i < 6; i++) {
        precise vec2 term = parameters.zw * (Y_TYPE == F32 ? FINE[i] : COARSE[i]);  // `precise` keeps it out of the loops
        made.terms[i] = term;
    }
    if (OWN_SINE) made.terms[0] = parameters.zw;
    return made;
}

vec2 snake(vec2 x, Snake curve) {
    if (OWN_SINE) {
        vec2 sine = sin(x * curve.frequency);
        return fma(sine * sine, curve.terms[0], x);
    }
    vec2 t = fma(x, curve.frequency, -roundEven(x * curve.frequency));
    vec2 z = t * t, sum = curve.terms[TERMS - 1];
    [[unroll]] for (uint i = TERMS - 1; i > 0; i--) sum = fma(sum, z, curve.terms[i - 1]);
#ifdef LATE_GAIN
    sum *= curve.gain;
#endif
    return fma(sum, z, x);
}

vec4 snake(vec4 x, Vec8 pairs) { return vec4(snake(x.xy, make_snake(pairs[0])), snake(x.zw, make_snake(pairs[1]))); }

// With the parameters of its four pairs of channels.
Vec8 snake(Vec8 x, Vec8 first, Vec8 second) { return Vec8(snake(x[0], first), snake(x[1], second)); }
