"""Finds the decoder inside a PyTorch module, and knows the ones that are called in a way of their own.

Their speaker encoders and harmonic sources stay in PyTorch, so a source is the very one that the original
would draw.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

import torch

from vocoder.adapters.pytorch_codecs import Mimi, MoshiMimi, QwenTts
from vocoder.adapters.pytorch_decoder import Call, Decoder, Variant, plain_attributes
from vocoder.architectures.families import FAMILIES
from vocoder.errors import VocoderError
from vocoder.model import Vocoder

# A layer that only this kind of decoder has. What comes before it in a name is the decoder's place.
_MARKS = {
    "generator": r"resblocks\.0\.convs1?\.0\.",
    "styled": r"asr_res\.0\.",
    "vocos": r"backbone\.convnext\.0\.dwconv\.",
    "snake": r"(model\.\d+\.block\.0\.alpha|block\.0\.conv_t1\.)",
    "mimi": r"(decoder\.)?decoder_transformer\.layers\.0\.",
    "moshi": r"decoder_transformer\.transformer\.layers\.0\.",
    "qwen": r"pre_transformer\.input_proj\.",
}
_CODECS = {"mimi": Mimi, "moshi": MoshiMimi, "qwen": QwenTts}
_RATES = (
    "h.sampling_rate",
    "config.sampling_rate",
    "sample_rate",
    "sampling_rate",
    "output_sample_rate",
    "feature_extractor.mel_spec.sample_rate",
)


def find_decoder(module: Any) -> tuple[list[str], Decoder]:
    """Also returns the names that lead to it."""
    if not isinstance(module, torch.nn.Module):
        raise VocoderError(f"accelerate takes a torch.nn.Module, not a {type(module).__name__}.")
    names = [name for name, _ in module.named_parameters()]
    places = {
        found[1]: kind
        for kind, mark in _MARKS.items()
        for name in names
        if (found := re.match(rf"(|.*?\.){mark}", name))
    }
    for place in [place for place, kind in places.items() if kind == "styled"]:
        places.pop(f"{place}generator.", None)  # which is a part of that decoder
    if len(places) != 1:
        raise VocoderError(
            f"{type(module).__name__} holds several decoders, at {', '.join(places)}. Pass one of them."
            if places
            else f"{type(module).__name__} holds no decoder of {FAMILIES}."
        )
    [(place, kind)] = places.items()
    path = place.split(".")[:-1]
    owners = [
        plain_attributes(module.get_submodule(".".join(path[:depth]))) for depth in range(len(path), -1, -1)
    ][:2]
    rate = next((owner[key] for owner in owners for key in _RATES if isinstance(owner.get(key), int)), None)
    decoder = module.get_submodule(".".join(path))
    usual = _CODECS.get(kind, Decoder)
    own = next((own for layer, own in _OWN_CALLS.items() if hasattr(decoder, layer)), usual)
    return path, own(type(module).__name__, decoder, kind, rate)


class IndexTts(Decoder):
    """It takes [batch, frames, channels] and a mel of the speaker, and also returns a loss for training."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._layout = "frames-first"

    def parts(self) -> list[Any]:
        return [part for part in self.module.children() if part is not self.module.speaker_encoder]

    def understand(self, x: Any, further: Mapping[str, Any]) -> Call | None:
        voice: Any = further.get("mel_ref")
        if further.keys() - {"mel_ref", "lens"} or not _is_batch(x, voice) or len(voice) not in (1, len(x)):
            return None
        return Call(x, {"speaker": self.module.speaker_encoder(voice, further.get("lens"))})

    def run(self, vocoder: Vocoder, call: Call) -> Any:
        return super().run(vocoder, call), None

    def call_twin(self, twin: Any, variant: Variant, inputs: dict[str, Any]) -> Any:
        twin.speaker_encoder.forward = lambda speaker, lens: speaker
        return twin(inputs["mel"].mT, inputs["speaker"].mT)[0]


class Hift(Decoder):
    """CosyVoice's and Chatterbox's make the source, put in the cached part, and pass it to `decode`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.method = "decode" if hasattr(self.module, "decode") else "forward"

    def understand(self, x: Any, further: Mapping[str, Any]) -> Call | None:
        if self.method == "decode":
            return (
                Call(x, {"source": further["s"]})
                if further.keys() == {"s"} and _is_batch(x, further["s"])
                else None
            )
        if further.keys() - {"f0"} or not _is_batch(x):
            return None
        return Call(x, {"source": self._source(self.module, x, further.get("f0"))})

    def call_twin(self, twin: Any, variant: Variant, inputs: dict[str, Any]) -> Any:
        if self.method == "decode":
            return twin.decode(inputs["mel"], inputs["source"])
        _inject(self.name, twin, "_f02source", inputs["source"], lambda: self._source(twin, inputs["mel"]))
        return twin(inputs["mel"])

    @staticmethod
    def _source(module: Any, mel: Any, pitch: Any = None) -> Any:
        """As Seed-VC's `forward` makes it."""
        return module._f02source(module.f0_predictor(mel) if pitch is None else pitch)


class StyleTts(Decoder):
    def understand(self, x: Any, further: Mapping[str, Any]) -> Call | None:
        if further.keys() != {"F0_curve", "N", "s"} or not _is_batch(x) or self.module.encode.training:
            return None  # in training, StyleTTS 2 blurs the curves at random
        source = torch.cat(self._spectrum(self.module, further["F0_curve"]), dim=1)
        return Call(
            x, {"f0": further["F0_curve"], "energy": further["N"], "style": further["s"], "source": source}
        )

    def call_twin(self, twin: Any, variant: Variant, inputs: dict[str, Any]) -> Any:
        pitch, spectrum = inputs["f0"][:, 0], inputs["source"].chunk(2, dim=1)
        _inject(self.name, twin.generator.stft, "transform", spectrum, lambda: self._spectrum(twin, pitch))
        return twin(inputs["mel"], pitch, inputs["energy"][:, 0], inputs["style"][:, :, 0])

    @staticmethod
    def _spectrum(module: Any, pitch: Any) -> Any:
        generator = module.generator
        source = generator.m_source(generator.f0_upsamp(pitch[:, None]).mT)[0]
        return generator.stft.transform(source[:, :, 0])


_OWN_CALLS = {"speaker_encoder": IndexTts, "source_downs": Hift, "asr_res": StyleTts}  # by a layer of theirs


def _is_batch(*tensors: Any) -> bool:
    return all(torch.is_tensor(x) and x.ndim == 3 and x.numel() for x in tensors)


def _inject(name: str, owner: Any, method: str, source: Any, make: Callable[[], Any]) -> None:
    """Has a method of the twin return our source. The one that it made must be what `make` gives."""
    with torch.random.fork_rng(devices=[]):
        expected = make()
    original = getattr(owner, method)

    def replaced(*arguments: Any) -> Any:
        if not all(map(torch.equal, expected, original(*arguments))):
            raise VocoderError(
                f"{name}: its code makes its source in a way of its own. Keep using the original."
            )
        return source

    setattr(owner, method, replaced)
