"""Mimi and Qwen3-TTS's decoder, which are called with tokens and described by their configs."""

from collections.abc import Mapping
from typing import Any

import torch

from vocoder.adapters.pytorch_decoder import Call, Decoder, Variant
from vocoder.architectures import qwen
from vocoder.architectures.architecture import Architecture
from vocoder.architectures.families import read_architecture
from vocoder.architectures.mimi import STRIDE
from vocoder.common.arrays import Floats


class _Codec(Decoder):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._layout = "batch-first"

    def understand(self, x: Any, further: Mapping[str, Any]) -> Call | None:
        usual = torch.is_tensor(x) and x.ndim == 3 and x.numel() and not x.is_floating_point()
        return Call(x, {}) if usual and all(value is None for value in further.values()) else None

    def call_twin(self, twin: Any, variant: Variant, inputs: dict[str, Any]) -> Any:
        # In a 16-bit module, what is derived from the config or from other tensors was rounded too.
        if next(self.parts()[0].parameters()).dtype != torch.float32:
            for layer in list(twin.modules()):
                if hasattr(layer, "rotary_emb"):
                    layer.rotary_emb = type(layer.rotary_emb)(layer.config)
                for cached in ("_embed", "_embedding"):
                    if hasattr(layer, cached):
                        setattr(layer, cached, None)
        return getattr(twin, self.method)(inputs["tokens"].long())

    def _result_type(self, x: Any) -> Any:
        weight = next(self.parts()[0].parameters())
        return super()._result_type(weight.new_empty(1, 1))


class QwenTts(_Codec):
    """Its `chunked_decode` calls `forward` for each cut, so the cuts stay where upstream makes them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._prefix = "decoder."

    def _architecture(self, tensors: dict[str, Floats], variant: Variant) -> Architecture:
        config = {"model_type": qwen.MODEL_TYPE, "decoder_config": self.module.config.to_dict()}
        return read_architecture(config | {"output_sample_rate": self.sample_rate}, self.name)


class _WithEncoder(_Codec):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.method = "decode"

    def parts(self) -> list[Any]:
        named = self.module.named_children()
        return [part for name, part in named if not name.startswith(("encoder", "downsample"))]


class MoshiMimi(_WithEncoder):
    """The `moshi` package's. Inside its `streaming`, the state is the original's, which then decodes."""

    def members(self) -> dict[str, Any]:
        name = "_streaming_state"
        return {
            name: property(lambda _: getattr(self.module, name), lambda _, x: setattr(self.module, name, x))
        }

    def understand(self, x: Any, further: Mapping[str, Any]) -> Call | None:
        return None if self.module.is_streaming else super().understand(x, further)

    def _architecture(self, tensors: dict[str, Floats], variant: Variant) -> Architecture:
        """It has no config. Whatever is not read here has its usual value, or else fails the proof."""
        seanet, quantizer = self.module.decoder, self.module.quantizer
        transformer = self.module.decoder_transformer.transformer
        attention = transformer.layers[0].self_attn
        config = {
            "model_type": "mimi",
            "sampling_rate": self.module.sample_rate,
            "audio_channels": seanet.channels,
            "num_filters": seanet.n_filters,
            "upsampling_ratios": list(seanet.ratios),
            "num_residual_layers": seanet.n_residual_layers,
            **dict.fromkeys(("hidden_size", "upsample_groups"), seanet.dimension),
            **dict.fromkeys(("num_attention_heads", "num_key_value_heads"), attention.num_heads),
            "num_hidden_layers": len(transformer.layers),
            "intermediate_size": getattr(transformer.layers[0].linear1, "out_features", None),
            "sliding_window": attention.context,
            "rope_theta": transformer.max_period,
            "num_quantizers": quantizer.total_codebooks,
            "num_semantic_quantizers": quantizer.n_q_semantic,
            "codebook_size": quantizer.cardinality,
            "vector_quantization_hidden_dimension": quantizer.rvq_first.dimension,
        }
        return read_architecture(config, self.name)


class Mimi(_WithEncoder):
    """transformers' `MimiModel`."""

    _slides = True

    def understand(self, x: Any, further: Mapping[str, Any]) -> Call | None:
        further, config = dict(further), self.module.config
        mask, as_object = further.pop("padding_mask", None), further.pop("return_dict", None)
        if config.use_cache or not (config.return_dict if as_object is None else as_object):
            return None
        if not (call := super().understand(x, further)):
            return None
        if not self._slides and STRIDE * x.shape[-1] > config.sliding_window:
            return None
        return call._replace(samples=None if mask is None else mask.shape[-1])

    def call_twin(self, twin: Any, variant: Variant, inputs: dict[str, Any]) -> Any:
        audio = super().call_twin(twin, variant, inputs)
        self._slides = _slides(
            next(x for name, x in twin.named_modules() if name.endswith("decoder_transformer"))
        )
        return audio

    def _architecture(self, tensors: dict[str, Floats], variant: Variant) -> Architecture:
        return read_architecture(self.module.config.to_dict(), self.name)


def _slides(transformer: Any) -> bool:
    """Some releases of transformers attend to all earlier rows, which a short proof cannot show.

    Only then does the first row reach the first layer's output just beyond the window.
    """
    transformer.layers, config = transformer.layers[:1], transformer.config
    x = torch.randn(1, config.sliding_window + 1, config.hidden_size, device="cpu")
    changed = torch.cat([-x[:, :1], x[:, 1:]], dim=1)
    return bool(torch.equal(*(transformer(rows, use_cache=False)[0][:, -1] for rows in (x, changed))))
