// The device's cooperative matrices: [M, K] inputs times [K, N] weights into [M, N] sums.

#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

layout(constant_id = 20) const uint M = 16;
layout(constant_id = 21) const uint N = 16;
layout(constant_id = 22) const uint K = 16;
layout(constant_id = 23) const uint SUBGROUP = 32;

const int ROW_MAJOR = gl_CooperativeMatrixLayoutRowMajor;

#ifdef BFLOAT16_FACTORS
#extension GL_EXT_bfloat16 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int16 : require
#define Factor bfloat16_t
bf16vec2 factors(uint word) { return uintBitsToBFloat16EXT(unpackUint2x16(word)); }
#else
#define Factor float16_t
f16vec2 factors(uint word) { return unpackFloat2x16(word); }
#endif

#ifdef HALF_SUMS
#define Sum float16_t
#else
#define Sum float
#endif

#define Inputs coopmat<Factor, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define WeightFragment coopmat<Factor, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sums coopmat<Sum, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
#define Fp32Sums coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
