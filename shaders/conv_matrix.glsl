// What the convolution kernels on cooperative matrices share: fp16 products, fp32 sums.
// An fp32 input is split into high and low fp16 halves, as are its weights, for three products in all.
//
// A fragment is one cooperative matrix. Each subgroup accumulates DOWN x ACROSS fragments of the tile.
// Their rows are interleaved: row m of fragment i is position m * DOWN + i. The input that fragment i needs at
// one tap is then the input that fragment i + 1 had at the tap before, so each tap loads only one new fragment.

#include "conv.glsl"
#include "fragments.glsl"
#ifdef PACKED
#include "conv_packed.glsl"
#endif

layout(constant_id = 11) const uint DOWN = 4;
layout(constant_id = 12) const uint ACROSS = 2;
// Subgroups along positions, columns and input channels. The last is split-K, which fills the GPU on short clips.
layout(constant_id = 13) const uint GROUPS_DOWN = 2;
layout(constant_id = 14) const uint GROUPS_ACROSS = 2;
layout(constant_id = 15) const uint GROUPS_DEEP = 1;
layout(constant_id = 16) const uint DEPTH = 2;  // fragments of input channels that a subgroup multiplies in each block
layout(constant_id = 17) const uint LANE_LOADS = 1;  // 16-byte loads that an invocation needs for one weight fragment
layout(constant_id = 18) const uint SHARED_VECTORS = 1024;
layout(constant_id = 19) const bool UNROLL = true;   // off for software drivers, which take minutes to compile it
layout(constant_id = 24) const bool PAIRED = false;  // see multiply_paired()
layout(constant_id = 25) const uint ROUND = 1;       // rows of fragments that are written out together; divides DOWN
layout(constant_id = 26) const uint LEAD = 0;        // prefetch distance of the weights, in fragments; divides DEPTH
layout(constant_id = 28) const uint BLOCK = 4;       // input vec8s between barriers
layout(constant_id = 29) const uint SPREAD = 1;      // positions from tap to tap

const uint HALVES = X_TYPE == F32 ? 2 : 1;
const uint POSITIONS = GROUPS_DOWN * DOWN * M, TILE_VEC8S = GROUPS_ACROSS * ACROSS * N / 8;

shared uvec4 scratch[SHARED_VECTORS];  // holds the input during the product, and the sums after it

int first_step;
uint first_column;
uint down, across, deep;  // this subgroup's place in the workgroup
Sums sums[DOWN * ACROSS];

void find_subgroup() {
    deep = gl_SubgroupID % GROUPS_DEEP;
    across = gl_SubgroupID / GROUPS_DEEP % GROUPS_ACROSS;
    down = GROUPS_DOWN == 1 ? 0 : gl_SubgroupID / (GROUPS_DEEP * GROUPS_ACROSS);
}

#include "conv_matrix_input.glsl"
#include "conv_matrix_product.glsl"
#include "conv_matrix_output.glsl"
