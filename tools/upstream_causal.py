"""Mimi and Qwen3-TTS's decoder in their authors' code, as `tools/upstream.py` builds the others."""

from functools import cache
from typing import Any
from unittest import mock

import torch
import transformers
from transformers.utils import generic

from tools.upstream import Calling, Config, Parts, without_package


def mimi(config: Config) -> Parts:
    model = transformers.MimiModel(transformers.MimiConfig(**config, encoder_config=None))
    parts = {name.removesuffix("_seanet"): part for name, part in model.decoder.named_children()}
    owner = torch.nn.ModuleDict(parts | {"quantizer": _for_decoding(model.quantizer)})  # as in a checkpoint
    return owner, Calling(model, lambda model, codes: model.decode(codes).audio_values), torch.nn.Identity()


def qwen(config: Config) -> Parts:
    decoder = qwen_decoder(config["decoder_config"])
    _for_decoding(decoder.quantizer)
    return torch.nn.ModuleDict({"decoder": decoder}), decoder, torch.nn.Identity()


def qwen_decoder(config: Config) -> torch.nn.Module:
    code = qwen_code()
    return code.Qwen3TTSTokenizerV2Decoder._from_config(code.Qwen3TTSTokenizerV2DecoderConfig(**config))


@cache
def qwen_code() -> Any:
    """It is written for transformers 4.57, so three helpers that version 5 changed are put back."""
    name = "qwen_tts.core.tokenizer_12hz.modeling_qwen3_tts_tokenizer_v2"
    if transformers.__version__.startswith("4."):
        return without_package(name)
    with mock.patch.object(generic, "check_model_inputs", lambda: lambda forward: forward, create=True):
        code = without_package(name)

    def frequencies(config: Any, device: Any) -> tuple[torch.Tensor, float]:
        head = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
        return config.rope_theta ** -(torch.arange(0, head, 2) / head), 1.0

    def mask(config: Any, input_embeds: torch.Tensor, **_: Any) -> Any:
        return transformers.masking_utils.create_sliding_window_causal_mask(config, input_embeds, None, None)

    code.ROPE_INIT_FUNCTIONS = {"default": frequencies}
    code.create_causal_mask, code.create_sliding_window_causal_mask = lambda **_: None, mask
    return code


def _for_decoding(quantizer: torch.nn.Module) -> torch.nn.Module:
    for part in list(quantizer.modules()):
        for name in ("input_proj", "initialized"):
            if hasattr(part, name):
                delattr(part, name)
    return quantizer
