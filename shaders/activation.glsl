// The unary ops, for the kernel of that name and for a convolution's last step.

#include "sine.glsl"

const uint NONE = 0, LEAKY = 1, GELU = 2, TANH = 3, CLAMP = 4, SIN = 5, COS = 6, SQR = 7, EXP = 8, LOG = 9;
const uint SILU = 10, ELU = 11;
layout(constant_id = 4) const uint ACTIVATION = NONE;

vec4 leaky(vec4 v, float slope) { return mix(v, v * slope, lessThan(v, vec4(0.0))); }
Vec8 leaky(Vec8 v, float slope) { return Vec8(leaky(v[0], slope), leaky(v[1], slope)); }

// The erf form, within 1e-7: erf(v / sqrt 2) is fitted as tanh(v * P(v^2)).
vec4 gelu(vec4 v) {
    vec4 z = v * v;
    vec4 p = 3.9690932e-6 + z * (-1.3344531e-7 + z * 1.8055892e-9);
    p = 0.79788422 + z * (0.036334284 + z * (-3.3130332e-5 + z * (-5.5240050e-5 + z * p)));
    return v / (1.0 + exp(min(-2.0 * v * p, 80.0)));
}

vec4 activate(vec4 v, float slope) {
    switch (ACTIVATION) {
        case LEAKY: return leaky(v, slope);
        case GELU: return gelu(v);
        // tanh and clamp pass on infinity and NaN, so that the host sees an overflow.
        // tanh() itself can overflow on large arguments.
        case TANH: return mix(tanh(clamp(v, -15.0, 15.0)), v, not_finite(v));
        case CLAMP: return mix(clamp(v, -1.0, 1.0), v, not_finite(v));
        case SIN: return sin_half_turns(v * INVERSE_PI);
        case COS: return sin_half_turns(v * INVERSE_PI + 0.5);
        case SQR: return v * v;
        case EXP: return exp(v);
        case LOG: return log(v);
        case SILU: return v / (1.0 + exp(min(-v, 80.0)));
        case ELU: return mix(v, exp(min(v, 0.0)) - 1.0, lessThan(v, vec4(0.0)));
    }
    return v;
}

Vec8 activate(Vec8 v, float slope, uint vec8) {
    v = Vec8(activate(v[0], slope), activate(v[1], slope));
    return ACTIVATION == LOG ? padded(v, y, vec8, 0.0) : v;
}
