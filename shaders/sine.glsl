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

// x + sin(pi * x * frequency)^2 * gain. The sine's relative error, which a huge gain does not amplify,
// is 5e-5 for a 16-bit result and fp32's own otherwise.
vec2 snake(vec2 x, vec2 frequency, vec2 gain) {
    vec2 t = x * frequency;
    t -= roundEven(t);
    vec2 z = t * t;
    vec2 ratio = Y_TYPE == F32
        ? 9.8696043 + z * (-32.469662 + z * (42.726927 + z * (-30.098552 + z * (13.037105 + z * -3.3361998))))
        : 9.8690893 + z * (-32.414358 + z * (41.716654 + z * -23.871938));
    return x + (z * gain) * ratio;
}
