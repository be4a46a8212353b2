"""The decoder inside a PyTorch module: how it is called, and the proof that ours equals it."""

import copy
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from vocoder.architectures.architecture import Architecture
from vocoder.architectures.families import read_architecture
from vocoder.common.arrays import Array, Floats
from vocoder.errors import VocoderError
from vocoder.inputs.kind import InputOptions, Layout
from vocoder.loading.definition import Definition
from vocoder.loading.proof import Result, prove
from vocoder.loading.structure import A_FORK, Structure
from vocoder.model import Vocoder

_SPEAKERS = ("g", "global_conditioning")
_LAYERS = (torch.nn.Conv1d, torch.nn.ConvTranspose1d, torch.nn.Linear, torch.nn.LayerNorm, torch.nn.GroupNorm)


class Variant(NamedTuple):
    """The arguments of a call that change the graph."""

    speaker: bool = True  # False for a call that leaves out the speaker of a model that has one
    bandwidth: int = 0


class Call(NamedTuple):
    x: Any
    inputs: dict[str, Any]  # the further ones, by our names
    variant: Variant = Variant()
    samples: int | None = None  # the most that the caller wants


@dataclass
class Decoder:
    name: str
    module: Any
    kind: str  # the name of its mark in `pytorch_families.py`
    sample_rate: int | None

    def __post_init__(self) -> None:
        self.method = "decode" if self.kind == "vocos" else "forward"
        if not hasattr(type(self.module), self.method):
            raise VocoderError(f"{self.name} has a Vocos backbone, but no `decode` method to take over.")
        self._prefix = "decoder." if self.kind == "snake" else ""  # as in a checkpoint of the whole codec
        # transformers calls its WavTokenizer with codes, and its HiFi-GANs with [batch, frames, bands].
        self._takes_codes = hasattr(self.module, "encoder_model")
        floats: Layout = "frames-first" if hasattr(self.module, "mean") else "bands-first"
        self._layout: Layout = "batch-first" if self._takes_codes else floats
        self._has_speaker = hasattr(self.module, "cond") or hasattr(self.module, "cond_layer")
        self._has_bandwidth = self.kind == "vocos" and hasattr(self.module.backbone.norm, "scale")
        self._example: Any = None  # of the original's result, from the proof

    def parts(self) -> list[Any]:
        """The modules whose tensors decoding uses."""
        if self.kind != "vocos":
            return [self.module]
        codebook = [self.module.encoder_model.quantizer] if self._takes_codes else []
        return [self.module.backbone, self.module.head, *codebook]

    def members(self) -> dict[str, Any]:
        """What the stand-in's class needs besides its decoding method."""
        return {}

    def understand(self, x: Any, further: Mapping[str, Any]) -> Call | None:
        """None for a call that we do not do."""
        further = {name: value for name, value in further.items() if value is not None}
        speaker = next((further.pop(name) for name in _SPEAKERS if name in further), None)
        bandwidth = further.pop("bandwidth_id", None) if self._has_bandwidth else 0
        if self._takes_codes:
            usual = not bandwidth
        else:
            usual = bandwidth is not None and (isinstance(bandwidth, int) or bandwidth.numel() == 1)
        if speaker is not None:
            usual = usual and self._has_speaker and speaker.ndim == 3 and speaker.shape[2] == 1
        if further or not usual or not torch.is_tensor(x) or x.ndim not in (2, 3) or not x.numel():
            return None
        if speaker is None:
            needs_one = hasattr(self.module, "cond_layer")
            return None if needs_one else Call(x, {}, Variant(not self._has_speaker, int(bandwidth or 0)))
        # Adding the speaker gives a lone clip a batch axis.
        return Call(x if x.ndim == 3 else x[None], {"speaker": speaker})

    def call_twin(self, twin: Any, variant: Variant, inputs: dict[str, Any]) -> Any:
        """Gives a copy of the module these inputs of our graph, and returns its audio."""
        x = inputs["tokens"].long() if self._takes_codes else inputs["mel"]
        arguments = [x.mT if self._layout == "frames-first" else x]
        arguments += [inputs["speaker"]] if "speaker" in inputs else []
        picks_norm = self._has_bandwidth and not self._takes_codes
        named = {"bandwidth_id": torch.tensor([variant.bandwidth], device="cpu")} if picks_norm else {}
        return getattr(twin, self.method)(*arguments, **named)

    def run(self, vocoder: Vocoder, call: Call) -> Any:
        x, example, made = call.x, _audio_of(self._example), []

        def allocate(shape: tuple[int, ...]) -> Any:
            made.append(torch.empty(shape, dtype=torch.float32, device="cpu", pin_memory=x.is_cuda))
            return made[0].numpy()

        # As in the original, the noise is new in each call, and follows PyTorch's seed.
        draws = vocoder.takes.takes_seed and "source" not in call.inputs
        seed = int(torch.randint(1 << 62, (), device="cpu")) if draws else 0
        inputs = {name: _downloaded(values) for name, values in call.inputs.items()}
        options = InputOptions(self._layout, "as-is", seed, inputs=inputs, check_finite=False)
        *batch, samples = vocoder.decode_into(allocate, _downloaded(x), options).shape
        audio = made[0].to(x.device, non_blocking=x.is_cuda).to(self._result_type(x)).mT.contiguous()
        audio = audio.view(*batch, *[1] * (example.ndim - 2 - (vocoder.channels > 1)), samples)[
            ..., : call.samples
        ]
        return audio if example is self._example else type(self._example)(audio_values=audio)

    def define(self, variant: Variant) -> Definition:
        twin = _on_cpu_in_fp32(self.module, self.parts())
        # Some copies of these models keep their filters out of the state dict.
        buffers = {
            name: x
            for name, x in twin.named_buffers(remove_duplicate=False)
            if name.endswith((".filter", "istft.window"))
        }
        tensors = {
            self._prefix + name: x.numpy()
            for name, x in {**twin.state_dict(), **buffers}.items()
            if x.is_floating_point() and not x.is_meta and (variant.speaker or not name.startswith("cond."))
        }
        architecture = self._architecture(tensors, variant)
        if architecture.unused:
            tensors = {name: x for name, x in tensors.items() if not re.match(architecture.unused, name)}
        definition = Definition.of(self.name, architecture, tensors, A_FORK)
        prove(
            self.name,
            definition.graph,
            architecture.takes,
            lambda *given: self._run_twin(twin, variant, *given),
        )
        return definition

    def _architecture(self, tensors: dict[str, Floats], variant: Variant) -> Architecture:
        if self._takes_codes:
            return read_architecture(self.module.config.to_dict(), self.name)
        settings: dict[str, Any] = {"sample_rate": self.sample_rate} if self.sample_rate else {}
        if self._has_bandwidth:
            settings["latents.bandwidth_id"] = variant.bandwidth
        attributes = {self._prefix + name: value for name, value in plain_attributes(self.module).items()}
        return Structure(self.name, tensors, attributes).architecture(settings)

    def _run_twin(self, twin: Any, variant: Variant, inputs: dict[str, Array], noise: list[Floats]) -> Result:
        layers: dict[str, Array] = {}

        def keep(name: str, output: Any) -> None:
            layers[self._prefix + name] = output.numpy().copy()

        for name, layer in twin.named_modules():
            if isinstance(layer, _LAYERS):
                layer.register_forward_hook(lambda _, __, output, name=name: keep(name, output))
        tensors = {name: torch.from_numpy(x) for name, x in inputs.items()}
        try:
            with (
                torch.inference_mode(),
                torch.autocast("cpu", enabled=False),
                torch.random.fork_rng(devices=[]),
                _Drawing(iter(noise)),
            ):
                self._example = self.call_twin(twin, variant, tensors)
                return Result(_audio_of(self._example).numpy(), layers)
        except VocoderError:
            raise
        except Exception as error:  # whatever the module's own code raises
            raise VocoderError(
                f"{self.name}: a copy of it fails on the CPU ({error!r:.300}), so we cannot prove that ours "
                "is the same. Keep using the original."
            ) from error

    def _result_type(self, x: Any) -> Any:
        if self.kind == "vocos":  # its inverse STFT follows the window's type, and not autocast's
            return (
                torch.float32
                if self._takes_codes
                else torch.promote_types(x.dtype, self.module.head.istft.window.dtype)
            )
        if x.is_cuda and torch.is_autocast_enabled():
            return (x[..., :0] @ x[..., :0].mT).dtype
        return x.dtype


class _Drawing(torch.overrides.TorchFunctionMode):
    """Makes the original draw our noise."""

    def __init__(self, noise: Iterator[Floats]) -> None:
        super().__init__()
        self._noise = noise

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        result = function(*arguments, **(named or {}))
        if function in (torch.randn, torch.randn_like):
            ours = next(self._noise, None)
            if ours is not None and ours.size == result.numel():
                return torch.from_numpy(ours).reshape(result.shape)
        return result


def _on_cpu_in_fp32(module: Any, parts: list[Any]) -> Any:
    """A copy that takes no GPU memory.

    Tensors that decoding does not use, such as an encoder's, stay empty.
    """
    used = {id(layer) for part in parts for layer in part.modules()}
    copies: dict[int, Any] = {}  # deepcopy takes these as they are. It could not copy weight norm's results
    for layer in module.modules():
        for x in (*layer._parameters.values(), *layer._buffers.values(), *vars(layer).values()):
            if torch.is_tensor(x):
                dtype = torch.float32 if x.is_floating_point() else x.dtype
                own = x.detach().to("cpu" if id(layer) in used else "meta", dtype, copy=True)
                copies[id(x)] = torch.nn.Parameter(own, False) if isinstance(x, torch.nn.Parameter) else own
    twin = copy.deepcopy(module, copies).eval()
    for layer in twin.modules():
        if getattr(layer, "fused", None) is True:  # BigVGAN's CUDA kernel, which has a plain twin
            layer.fused = False
    return twin


def plain_attributes(module: Any) -> dict[str, Any]:
    """The plain values that the module's layers and its config hold, by dotted name."""
    holders = {f"{name}." if name else "": vars(layer) for name, layer in module.named_modules()}
    for name in ("h", "config"):
        config = vars(module).get(name)
        holders[f"{name}."] = config if isinstance(config, Mapping) else getattr(config, "__dict__", {})
    return {
        f"{prefix}{key}": value
        for prefix, held in holders.items()
        for key, value in held.items()
        if isinstance(value, (int, float, str, tuple))
    }


def _downloaded(x: Any) -> Any:
    """Copies from a GPU are three times as fast with pinned memory."""
    if not (x.is_cuda and x.is_floating_point()):
        return x
    return torch.empty(x.shape, dtype=torch.float32, device="cpu", pin_memory=True).copy_(x).numpy()


def _audio_of(result: Any) -> Any:
    return getattr(result, "audio_values", result)
