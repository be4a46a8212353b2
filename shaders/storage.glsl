// The types that activations are stored in. Memory is 32-bit words throughout, so that the 16-bit types
// need no device feature; arithmetic is always fp32.

const uint F32 = 0, F16 = 1, BF16 = 2;

// A vec8 is eight channels of one row: the unit in which tensors are laid out, read and written.
// As a variable, `vec8` is the index of one within its row.
#define Vec8 mat2x4
const Vec8 ZEROS = Vec8(0.0);

Vec8 splat(float value) { return Vec8(vec4(value), vec4(value)); }

// A vec8 as stored. `high` is used by fp32 alone.
struct Stored {
    uvec4 low, high;
};
const Stored NOTHING = Stored(uvec4(0), uvec4(0));

#ifdef NATIVE_FLOAT16
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_EXT_spirv_intrinsics : require
// RoundingModeRTE for 16 bits. Rounding to zero would add bias, and turn an overflow into a finite value.
spirv_execution_mode(capabilities = [4467], 4462, 16);

vec2 unpack_f16(uint word) { return vec2(unpackFloat2x16(word)); }
uint pack_f16(vec2 pair) { return packFloat2x16(f16vec2(pair)); }
#else
vec2 unpack_f16(uint word) { return unpackHalf2x16(word); }

// packHalf2x16 rounds as the driver likes, so round to nearest even by hand.
uint pack_f16(vec2 pair) {
    uvec2 bits = floatBitsToUint(pair), size = bits & 0x7fffffffu;
    uvec2 halves = min((size - 0x38000000u + 0xfffu + ((size >> 13) & 1u)) >> 13, 0x7c00u);
    halves = mix(halves, uvec2(roundEven(abs(pair) * 16777216.0)), lessThan(size, uvec2(0x38800000u)));
    halves = mix(halves, uvec2(0x7e00u), greaterThan(size, uvec2(0x7f800000u)));
    halves |= (bits >> 16) & 0x8000u;
    return halves.x | halves.y << 16;
}
#endif

vec2 unpack_bf16(uint word) { return uintBitsToFloat(uvec2(word << 16, word & 0xffff0000u)); }

// By hand on every device: a shader cannot choose how native conversions to bf16 round, and NVIDIA's truncate.
uint pack_bf16(vec2 pair) {
    uvec2 bits = floatBitsToUint(pair);
    uvec2 halves = (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
    halves = mix(halves, uvec2(0x7fc0u), greaterThan(bits & 0x7fffffffu, uvec2(0x7f800000u)));
    return halves.x | halves.y << 16;
}

vec2 unpack(uint type, uint word) { return type == F16 ? unpack_f16(word) : unpack_bf16(word); }
uint pack(uint type, vec2 pair) { return type == F16 ? pack_f16(pair) : pack_bf16(pair); }

Vec8 unpack(uint type, Stored stored) {
    if (type == F32) return Vec8(uintBitsToFloat(stored.low), uintBitsToFloat(stored.high));
    uvec4 words = stored.low;
    return Vec8(unpack(type, words.x), unpack(type, words.y), unpack(type, words.z), unpack(type, words.w));
}

Stored pack(uint type, Vec8 value) {
    vec4 a = value[0], b = value[1];
    if (type == F32) return Stored(floatBitsToUint(a), floatBitsToUint(b));
    return Stored(uvec4(pack(type, a.xy), pack(type, a.zw), pack(type, b.xy), pack(type, b.zw)), uvec4(0));
}

// The part of fp32 values that fp16 holds. Rounded by its bits: Mesa optimises a conversion to fp16 and
// back away, and with it the low half that the caller wants.
Vec8 high_half(Stored value) {
    return unpack(F32, Stored((value.low + 0x1000u) & ~0x1fffu, (value.high + 0x1000u) & ~0x1fffu));
}

// Tests the exponent bits, because a driver may assume that floats are finite.
bvec4 not_finite(vec4 value) { return equal(floatBitsToUint(value) & 0x7f800000u, uvec4(0x7f800000u)); }
