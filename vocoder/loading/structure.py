"""Works out the config of a decoder that comes without one, from its layers.

That is a guess about code that we cannot see, so whoever uses it must go on to `proof.prove`.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from vocoder.architectures.architecture import Architecture
from vocoder.architectures.families import FAMILIES, read_architecture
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
            found: Config = {}
            if self.has("asr_res"):
                config = self._styletts()
            elif self.has("source_downs"):
                config = self._hift()
            elif self.has("conv_pre"):
                config, found = self._generator()
            else:
                config = self._vocos() if self.has("backbone.embed") else self._snake_decoder()
        except LookupError as error:
            raise VocoderError(
                f"{self.name}: it has no {error}, so it is not a decoder of {FAMILIES} as we know them."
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

    def _stages(self, upsamplers: str, blocks: str) -> Config:
        """From the patterns of these layers' names."""
        if not (ups := list(self._numbered(upsamplers))):
            raise KeyError(upsamplers.format(0))
        own = list(self._numbered(blocks))
        taps, dilations = self._blocks(own[: len(own) // len(ups)])
        return {
            "upsample_initial_channel": self.shape(ups[0])[0],
            "upsample_rates": [self.attributes[f"{name}.stride"][0] for name in ups],
            "upsample_kernel_sizes": [self.shape(name)[2] for name in ups],
            "resblock": "1" if self.has(f"{own[0]}.convs1") else "2",
            "resblock_kernel_sizes": taps,
            "resblock_dilation_sizes": dilations,
        }

    def _blocks(self, blocks: list[str]) -> tuple[list[int], list[list[int]]]:
        """Their kernel sizes and dilations."""
        lists = [f"{block}.convs1" if self.has(f"{block}.convs1") else f"{block}.convs" for block in blocks]
        convs = [list(self._numbered(name + ".{}")) for name in lists]
        dilations = [[self.attributes[f"{name}.dilation"][0] for name in own] for own in convs]
        return [self.shape(own[0])[2] for own in convs], dilations

    def _hift(self) -> Config:
        attribute, stages = self.attributes, self._stages("ups.{}", "resblocks.{}")
        taps, dilations = self._blocks(list(self._numbered("source_resblocks.{}")))
        hop = round(attribute["f0_upsamp.scale_factor"]) // math.prod(stages["upsample_rates"])
        sines = "m_source.l_sin_gen"
        hift = stages | {
            "base_channels": stages["upsample_initial_channel"],
            "in_channels": self.shape("conv_pre")[1],
            "istft_params": {"n_fft": self.shape("conv_post")[0] - 2, "hop_len": hop},
            "source_resblock_kernel_sizes": taps,
            "source_resblock_dilation_sizes": dilations,
            "lrelu_slope": attribute["lrelu_slope"],
            "audio_limit": attribute["audio_limit"],
            "nb_harmonics": self.shape("m_source.l_linear")[1] - 1,
            "nsf_alpha": attribute[f"{sines}.sine_amp"],
            "nsf_sigma": attribute[f"{sines}.noise_std"],
            "nsf_voiced_threshold": attribute[f"{sines}.voiced_threshold"],
            "interpolated_phase": f"{sines}.upsample_scale" in attribute,
            "f0_predictor": {"cond_channels": self.shape("f0_predictor.classifier")[1]},
        }
        return {"hift": hift}

    def _styletts(self) -> Config:
        stft = "generator.stft"
        inverse = "exported" if self.has(f"{stft}.istft") else "custom" if self.has(stft) else "exact"
        hops = [f"{stft}.hop_length", f"{stft}.stride", f"{stft}.istft.stft.stride"]
        hop = self.attributes[next(filter(self.attributes.__contains__, hops), hops[0])]
        generator = self._stages("generator.ups.{}", "generator.resblocks.{}") | {
            "gen_istft_n_fft": self.shape("generator.conv_post")[0] - 2,
            "gen_istft_hop_size": hop if isinstance(hop, int) else hop[0],
        }
        side, hidden, _ = self.shape("asr_res.0")
        sizes = {"hidden_dim": hidden, "style_dim": self.shape("encode.norm1.fc")[1]}
        sizes |= {"decoder_width": self.shape("encode.conv1")[0], "decoder_side_width": side}
        return {"istftnet": generator, "inverse_stft": inverse, **sizes}

    def _generator(self) -> tuple[Config, Config]:
        attribute, ported = self.attributes, self.has("upsampler.0")  # as transformers has them
        snake, inputs = "activation_post.act.alpha" in self.tensors, self.shape("conv_pre")[1]
        upsamplers = "upsampler.{}" if ported else "ups.{}.0" if snake else "ups.{}"
        config = self._stages(upsamplers, "resblocks.{}") | {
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
        if self.has("cond_layer"):
            config["cond_d_vector_in_each_upsampling_layer"] = self.has("conds")
            size = self.shape("cond_layer")[1]
            if snake:
                config = {"bigvgan": config | {"gpt_dim": inputs, "speaker_embedding_dim": size}}
            else:
                config = {
                    "model": "xtts",
                    "model_args": config | {"decoder_input_dim": inputs, "d_vector_dim": size},
                }
        exact = any(attribute[f"{name}.output_padding"][0] for name in self._numbered(upsamplers))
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
            ups = list(map(self.shape, self._numbered("decoder.block.{}.conv_t1")))
            rates = [shape[2] // 2 for shape in ups]
            if "decoder.snake1.beta" in self.tensors:
                audio, least, _ = self.shape("decoder.conv2")
                sizes = {"decoder_input_channels": latent, "decoder_channels": least, "audio_channels": audio}
                multiples = [shape[0] // least for shape in ups[::-1]]
                return {"channel_multiples": multiples, "downsampling_ratios": rates[::-1], **sizes}
            dac = {"hidden_size": latent, "decoder_hidden_size": channels, "upsampling_ratios": rates}
            return {"model_type": "dac", "latents": True, **dac}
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
