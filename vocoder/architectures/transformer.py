"""The causal transformer of Mimi and Qwen3-TTS: sliding attention, rotary positions and scaled branches."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vocoder.architectures import modules
from vocoder.architectures.settings import MAX_CHANNELS, MAX_LAYERS, Settings
from vocoder.architectures.weights import Weights
from vocoder.common.arrays import Floats
from vocoder.graph import layers
from vocoder.graph.layers import HEAD_UNIT, MAX_HEAD, MAX_SLIDING_KEYS
from vocoder.graph.node import Node
from vocoder.graph.ops import UnaryKind

_ACTIVATIONS: tuple[UnaryKind, ...] = ("gelu", "silu")


class Transformer:
    """As Mimi has it, with layer norms and a plain feed-forward layer."""

    epsilon_key = "norm_eps"
    defaults: Mapping[str, Any] = {
        "width": 512,
        "hidden": 2048,
        "heads": 8,
        "keys": 250,
        "activation": "gelu",
    }

    def __init__(self, settings: Settings) -> None:
        usual = self.defaults
        self.width = settings.integer("hidden_size", MAX_CHANNELS, usual["width"])
        self.hidden = settings.integer("intermediate_size", MAX_CHANNELS, usual["hidden"])
        self.depth = settings.integer("num_hidden_layers", MAX_LAYERS, 8)
        self.keys = settings.integer("sliding_window", MAX_SLIDING_KEYS, usual["keys"])
        self.activation = settings.choice("hidden_act", _ACTIVATIONS, usual["activation"])
        self.epsilon = settings.number(self.epsilon_key, 1e-5)
        self.biased = settings.flag("attention_bias", False)
        self.heads = settings.integer("num_attention_heads", MAX_CHANNELS // MAX_HEAD, usual["heads"])
        self.key_heads = settings.integer("num_key_value_heads", self.heads, usual["heads"])
        self.head = settings.optional_integer("head_dim", MAX_HEAD, None) or self.width // self.heads
        if self.heads % self.key_heads or self.head not in range(2, MAX_HEAD + 1, 2):
            settings.refuse(
                f"attention needs heads of an even size up to {MAX_HEAD}, and a `num_key_value_heads` that "
                "divides `num_attention_heads`. Correct the config"
            )
        self.base = _rotary_base(settings)

    def __call__(self, x: Node, weights: Weights, name: str) -> Node:
        for layer in (f"{name}.layers.{index}" for index in range(self.depth)):
            y = self.attention(
                self.norm(x, weights, f"{layer}.input_layernorm"), weights, f"{layer}.self_attn"
            )
            x = y * weights.take(f"{layer}.self_attn_layer_scale.scale", self.width) + x
            y = self.norm(x, weights, f"{layer}.post_attention_layernorm")
            y = self.feed_forward(y, weights, f"{layer}.mlp")
            x = y * weights.take(f"{layer}.mlp_layer_scale.scale", self.width) + x
        return x

    def norm(self, x: Node, weights: Weights, name: str) -> Node:
        return modules.layer_norm(x, weights, name, self.epsilon)

    def feed_forward(self, x: Node, weights: Weights, name: str) -> Node:
        x = modules.linear(x, weights, f"{name}.fc1", self.hidden, bias=False).unary(self.activation)
        return modules.linear(x, weights, f"{name}.fc2", self.width, bias=False)

    def attention(self, x: Node, weights: Weights, name: str) -> Node:
        def project(layer: str, heads: int) -> Node:
            weight = weights.kernel(layer, heads * self.head, self.width)
            y = layers.linear(x, self._laid_out(weight)).named(layer)
            return y + self._laid_out(weights.take(f"{layer}.bias", len(weight))) if self.biased else y

        q = project(f"{name}.q_proj", self.heads)
        k, v = (project(f"{name}.{own}_proj", self.key_heads) for own in "kv")
        frequencies = np.zeros(q.channels // self.heads // 2, np.float32)
        frequencies[: self.head // 2] = self.base ** (-np.arange(0, self.head, 2) / self.head)
        y = layers.sliding_attention(q, k, v, self.keys, frequencies, self.head**-0.5).named(name)
        weight = weights.kernel(f"{name}.o_proj", self.width, self.heads * self.head)
        y = layers.linear(y, self._laid_out(weight.T).T).named(f"{name}.o_proj")
        return y + weights.take(f"{name}.o_proj.bias", self.width) if self.biased else y

    def _laid_out(self, rows: Floats) -> Floats:
        """Repeats the heads that several queries share, and pads each half of a head to what kernels take."""
        count, missing = len(rows) // self.head, -self.head % HEAD_UNIT // 2
        if count == self.heads and not missing:
            return rows
        halves = np.repeat(rows.reshape(count, 2, self.head // 2, -1), self.heads // count, axis=0)
        return np.pad(halves, ((0, 0), (0, 0), (0, missing), (0, 0))).reshape(-1, *rows.shape[1:])

    def summary(self) -> dict[str, object]:
        return {
            "transformer": f"{self.depth} layers of {self.width} channels, {self.activation}",
            "attention": f"{self.heads} heads over {self.keys} keys, rotary base {self.base:g}",
        }


def _rotary_base(settings: Settings) -> float:
    """transformers 5 moved the base into a section, beside the type that `rope_scaling` had."""
    base = settings.number("rope_theta", 10_000)
    for key in ("rope_scaling", "rope_parameters"):
        if settings.get(key, None) is not None:
            section = settings.section(key)
            section.choice("rope_type", ("default",), "default")
            section.allow_only("rope_type", "rope_theta")
            base = section.number("rope_theta", base)
    if base < 1:
        settings.refuse(f"`rope_theta` is {base}, but must be at least 1. Correct the config")
    return base
