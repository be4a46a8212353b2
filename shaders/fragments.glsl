// The device's cooperative matrices: [M, K] inputs times [K, N] weights into [M, N] sums.

#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

layout(constant_id = 20) const uint M = 16;
layout(constant_id = 21) const uint N = 16;
layout(constant_id = 22) const uint K = 16;
layout(constant_id = 23) const uint SUBGROUP = 32;

#define Inputs coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Kernel coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
