"""Works out the config of a decoder that comes without one, from its layers.

That is a guess about code that we cannot see, so whoever uses it must go on to `proof.prove`.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from vocoder.architectures.architecture import Architecture
from vocoder.architectures.families import read_architecture
from vocoder.common.arrays import Floats
from vocoder.errors import VocoderError

MAX_BANDS = 160  # a HiFi-GAN with more input channels than any mel has takes latents
A_FORK = "Its layers differ from those of the architecture that we know. Keep using the original."
Config = dict[str, Any]


@dataclass
class Structure:
    name: str  # for messages
    tensors: dict[str, Floats]
    attributes: Mapping[str, Any]  # by their dotted names in PyTorch, such as `ups.0.stride`

    def architecture(self, settings: Mapping[str, Any]) -> Architecture:
        """`settings` overrule what is found, as they do a config."""
        try:
            if self.has("conv_pre"):
                config, found = self._generator()
            else:
                config, found = self._vocos() if self.has("backbone.embed") else self._snake_decoder(), {}
        except LookupError as error:
            raise VocoderError(
                f"{self.name}: it has no {error}, so it is not a BigVGAN, HiFi-GAN, VITS, Vocos, "
                "WavTokenizer, DAC or SNAC decoder as we know them."
            ) from None
        return read_architecture(config, self.name, {**found, **settings})

    def has(self, layer: str) -> bool:
        return any(name.startswith(f"{layer}.") for name in self.tensors)

    def shape(self, layer: str) -> tuple[int, ...]:
        for suffix in ("weight", "weight_v", "parametrizations.weight.original1"):
            if (weight := self.tensors.get(f"{layer}.{suffix}")) is not None:
                return weight.shape
        raise KeyError(f"{layer}.weight")

    def _numbered(self, pattern: str, first: int = 0) -> Iterator[str]:
        return itertools.takewhile(self.has, map(pattern.format, itertools.count(first)))

    def _generator(self) -> tuple[Config, Config]:
        attribute, ported = self.attributes, self.has("upsampler.0")  # as transformers has them
        snake = "activation_post.act.alpha" in self.tensors
        ups = list(self._numbered("upsampler.{}" if ported else "ups.{}.0" if snake else "ups.{}"))
        if not ups:
            raise KeyError("ups.0")
        blocks = list(self._numbered("resblocks.{}"))
        convs = "convs1" if self.has("resblocks.0.convs1") else "convs"
        blocks = [f"{block}.{convs}" for block in blocks[: len(blocks) // len(ups)]]
        channels, inputs, _ = self.shape("conv_pre")
        config = {
            "upsample_initial_channel": channels,
            "upsample_rates": [attribute[f"{name}.stride"][0] for name in ups],
            "upsample_kernel_sizes": [self.shape(name)[2] for name in ups],
            "resblock": "1" if convs == "convs1" else "2",
            "resblock_kernel_sizes": [self.shape(f"{block}.0")[2] for block in blocks],
            "resblock_dilation_sizes": [
                [attribute[f"{name}.dilation"][0] for name in self._numbered(block + ".{}")]
                for block in blocks
            ],
            "leaky_relu_slope": attribute.get("resblocks.0.leaky_relu_slope", 0.1),
            "use_bias_at_final": "conv_post.bias" in self.tensors,
            "use_tanh_at_final": attribute.get("use_tanh_at_final", True),
        }
        speaker = self.shape("cond")[1] if self.has("cond") else 0
        if snake:
            config["activation"] = "snakebeta" if "activation_post.act.beta" in self.tensors else "snake"
            config |= {"snake_logscale": attribute["activation_post.act.alpha_logscale"], "num_mels": inputs}
        elif "mean" in self.tensors:
            config |= {"model_type": "speecht5_hifigan", "model_in_dim": inputs}
            config["normalize_before"] = attribute.get("config.normalize_before", True)
        elif ported:
            config |= {"model_type": "vits", "flow_size": inputs, "speaker_embedding_size": speaker}
        elif speaker or inputs > MAX_BANDS or not config["use_bias_at_final"]:
            config |= {"inter_channels": inputs, "gin_channels": speaker}
        else:
            config["num_mels"] = inputs
        exact = any(attribute[f"{name}.output_padding"][0] for name in ups)
        return config, {"upsampler_padding": "exact" if exact else "original"}

    def _vocos(self) -> Config:
        width, inputs, _ = self.shape("backbone.embed")
        backbone = {
            "input_channels": inputs,
            "dim": width,
            "intermediate_dim": self.shape("backbone.convnext.0.pwconv1")[0],
            "num_layers": len(list(self._numbered("backbone.convnext.{}"))),
        }
        head = {"n_fft": self.shape("head.out")[0] - 2}
        head |= {
            key: self.attributes[name]
            for key in ("hop_length", "padding")
            if (name := f"head.istft.{key}") in self.attributes
        }
        config: Config = {"backbone": {"init_args": backbone}, "head": {"init_args": head}}
        if self.has("backbone.norm.scale"):
            backbone["adanorm_num_embeddings"] = self.shape("backbone.norm.scale")[0]
            config["latents"] = {"attention": self.has("backbone.pos_net")}
        return config

    def _snake_decoder(self) -> Config:
        if self.has("decoder.conv1"):
            channels, latent, _ = self.shape("decoder.conv1")
            rates = [self.shape(name)[2] // 2 for name in self._numbered("decoder.block.{}.conv_t1")]
            sizes = {"hidden_size": latent, "decoder_hidden_size": channels, "upsampling_ratios": rates}
            return {"model_type": "dac", "latents": True, **sizes}
        layers = list(self._numbered("decoder.model.{}"))
        stages = [layer for layer in layers if self.has(f"{layer}.block.1")]
        first, opening = self.shape(layers[0]), layers[: layers.index(stages[0])]
        config: Config = {
            "latents": True,
            "latent_dim": first[0] if first[1] == 1 else first[1],
            "decoder_dim": self.shape(f"{stages[0]}.block.1")[0],
            "decoder_rates": [self.shape(f"{stage}.block.1")[2] // 2 for stage in stages],
        }
        snac = {
            "depthwise": first[1] == 1,
            "noise": self.has(f"{stages[0]}.block.2.linear"),
            "attn_window_size": self.attributes.get(f"{opening[-1]}.window_size"),
        }
        extended = any(self.attributes[f"{stage}.block.1.output_padding"][0] for stage in stages)
        return config | snac | {"vq_strides": [1]} if extended or any(snac.values()) else config
