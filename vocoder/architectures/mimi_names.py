"""Mimi's tensors as other code names them, turned into those of its checkpoint for transformers."""

import re

import numpy as np

from vocoder.common.arrays import Floats

# Applied in this order. Two are for the live modules of transformers 5, and the rest for moshi's.
_RENAMINGS = (
    (r"^decoder\.decoder_seanet\.", "decoder."),
    (r"^decoder\.(?=upsample\.|decoder_transformer\.)", ""),
    (r"^decoder\.model\.", "decoder.layers."),
    (r"(\.conv(tr)?){2,}\.", ".conv."),
    (r"\.rvq_first\.", ".semantic_residual_vector_quantizer."),
    (r"\.rvq_rest\.", ".acoustic_residual_vector_quantizer."),
    (r"\.(vq|transformer)\.layers\.", ".layers."),
    (r"\._codebook\.", ".codebook."),
    (r"\.embedding_sum$", ".embed_sum"),
    (r"\.norm1\.", ".input_layernorm."),
    (r"\.norm2\.", ".post_attention_layernorm."),
    (r"\.linear([12])\.", r".mlp.fc\1."),
    (r"\.layer_scale_1\.", ".self_attn_layer_scale."),
    (r"\.layer_scale_2\.", ".mlp_layer_scale."),
    (r"\.out_proj(s\.0)?\.", ".o_proj."),
)
_JOINT_PROJECTION = re.compile(r"(.*)\.in_proj(_|s\.0\.)weight")


def translated(name: str, tensor: Floats, heads: int) -> dict[str, Floats]:
    """One tensor may become three."""
    for pattern, replacement in _RENAMINGS:
        name = re.sub(pattern, replacement, name)
    joint = _JOINT_PROJECTION.fullmatch(name)
    if not joint or tensor.ndim != 2 or len(tensor) % (6 * heads):
        return {name: tensor}
    q, k, v = np.split(tensor, 3)
    # moshi turns neighbouring channels together, where transformers pairs the two halves of a head.
    q, k = (x.reshape(heads, -1, 2, x.shape[1]).swapaxes(1, 2).reshape(x.shape) for x in (q, k))
    return {f"{joint[1]}.{own}_proj.weight": x for own, x in zip("qkv", (q, k, v), strict=True)}
