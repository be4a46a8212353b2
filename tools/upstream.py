"""Builds a model with its authors' own PyTorch code, for fixtures and benchmarks.

docs/development.md lists the packages. HiFi-GAN has none of its own; matcha-tts carries a copy.
"""

import inspect
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.nn.utils import parametrize

from vocoder.architectures.dac import Dac, TransformersDac
from vocoder.architectures.families import read_architecture
from vocoder.architectures.settings import Settings
from vocoder.common.arrays import Array, Floats
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph.node import Features, Graph
from vocoder.graph.ops import Noise
from vocoder.inputs.kind import InputKind

Config = Mapping[str, Any]
Input = Array | list[Array]  # a mel, tokens, SNAC's levels, or frames and then the further inputs


@dataclass(frozen=True)
class Upstream:
    """The input's `tensors` go through `body` and then `head`, which has to stay in fp32."""

    body: torch.nn.Module
    head: torch.nn.Module
    # Makes the last input from the others, if it is missing.
    source: Callable[..., torch.Tensor] | None = None

    @property
    def device(self) -> torch.device:
        return next(self.body.parameters()).device

    def tensors(self, given: Input) -> list[torch.Tensor]:
        """With a batch axis, on the model's device."""
        tensors = [torch.tensor(array, device=self.device)[None] for array in arrays(given)]
        lacks_source = self.source and len(tensors) == len(inspect.signature(self.source).parameters)
        return [*tensors, self.source(*tensors)] if lacks_source else tensors

    @torch.inference_mode()
    def __call__(self, given: Input) -> Floats:
        return self.head(self.body(*self.tensors(given))).reshape(-1).cpu().numpy()


def arrays(given: Input) -> list[Array]:
    return given if isinstance(given, list) else [given]


def example(takes: InputKind, frames: int, source: bool = True) -> Input:
    """A model's own source is chaotic, so only results with a given `source` can be compared."""
    further = takes.example_inputs(frames, optional=source)
    return [takes.example(frames), *further.values()] if further else takes.example(frames)


def build(config: Config, name: str, weights: Mapping[str, Floats], **options: bool) -> Upstream:
    """Loads strictly, so it also checks our tensor names and shapes. Weight norm must be folded."""
    builder = _BUILDERS[type(read_architecture(config, name)).__name__]
    owner, body, head, *source = builder(config, **options)
    owner.load_state_dict({key: torch.from_numpy(value) for key, value in weights.items()}, strict=True)
    return Upstream(body.eval(), head.eval(), *source)


def build_original_dac(config: Config, name: str, weights: Mapping[str, Floats]) -> Upstream:
    """A transformers DAC in its authors' code, whose snake is scripted."""
    port = TransformersDac(Settings(config, name))
    arguments = {"latent_dim": port.latent, "decoder_dim": port.channels, "decoder_rates": list(port.rates)}
    arguments |= {key: config[key] for key in ("n_codebooks", "codebook_size", "codebook_dim")}
    layers = dict(zip(port.names(), Dac(Settings(arguments, name)).names(), strict=True))
    parts = {key: key.rpartition(".") for key in weights}
    renamed = {f"{layers.get(layer, layer)}.{kind}": weights[key] for key, (layer, _, kind) in parts.items()}
    return build(arguments, name, renamed)


def our_noise(graph: Graph, features: Features) -> list[Floats]:
    """What each of the graph's noise layers draws for this clip, in the order in which they run."""
    drawn = []
    for node in sorted(
        (node for node in graph.nodes if isinstance(node.op, Noise)), key=lambda n: n.op.stream
    ):
        with closing(ReferenceExecutor(Graph(node))) as executor:
            drawn.append(executor.run_clip(features))
    return drawn


@contextmanager
def injected(noise: Sequence[Floats], device: torch.device) -> Iterator[None]:
    """Makes every pass of an upstream model draw this noise."""
    draws = itertools.cycle([torch.tensor(values, device=device) for values in noise])
    with mock.patch("torch.randn", lambda shape, device, dtype: next(draws).reshape(shape).to(dtype)):
        yield


Parts = tuple[Callable[..., torch.Tensor], ...]  # what owns the weights, and then the fields of `Upstream`


class Calling(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, call: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.call(self.model, *inputs)


def _bigvgan(config: Config, cuda_kernel: bool = False) -> Parts:
    from bigvgan import AttrDict, BigVGAN

    model = BigVGAN(AttrDict(config), use_cuda_kernel=cuda_kernel)
    model.remove_weight_norm()
    return model, model, torch.nn.Identity()


def _hifigan(config: Config) -> Parts:
    from matcha.hifigan.models import Generator

    model = Generator(SimpleNamespace(**config))
    model.remove_weight_norm()
    model.conv_pre = torch.nn.Conv1d(
        config["num_mels"], model.conv_pre.out_channels, 7, padding=3
    )  # not just 80
    return model, model, torch.nn.Identity()


def _speecht5(config: Config) -> Parts:
    from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig

    model = SpeechT5HifiGan(SpeechT5HifiGanConfig(**config))
    return model, Calling(model, lambda model, mel: model(mel.transpose(1, 2))), torch.nn.Identity()


def _speechbrain(config: Config) -> Parts:
    from speechbrain.lobes.models.HifiGAN import HifiganGenerator

    model = HifiganGenerator(**config)
    model.remove_weight_norm()
    return model, Calling(model, lambda model, mel: model.inference(mel)), torch.nn.Identity()


def _vocos(config: Config) -> Parts:
    from vocos import heads, models

    owner = _backbone_and_head(config, models, heads)
    return owner, owner.backbone, owner.head


def _vocos_encodec(config: Config) -> Parts:
    from vocos import Vocos, heads, models
    from vocos.feature_extractors import EncodecFeatures

    counts = [int(kbps / 0.75) for kbps in config["feature_extractor"]["init_args"]["bandwidths"]]
    extractor = EncodecFeatures.__new__(EncodecFeatures)  # its constructor would download EnCodec
    torch.nn.Module.__init__(extractor)
    extractor.encodec = SimpleNamespace(quantizer=SimpleNamespace(bins=1024))
    width = config["backbone"]["init_args"]["input_channels"]
    extractor.codebook_weights = torch.nn.Parameter(torch.empty(1024 * max(counts), width))
    parts = _backbone_and_head(config, models, heads)
    front = Vocos(extractor, parts.backbone, torch.nn.Identity())
    front.register_buffer("ids", torch.arange(len(counts))[:, None], persistent=False)

    def call(model: Vocos, codes: torch.Tensor) -> torch.Tensor:
        bandwidth_id = model.ids[counts.index(codes.shape[1])]
        # Without its inference_mode decorator, on which torch.compile fails.
        features = Vocos.codes_to_features.__wrapped__(model, codes[0])
        return model.backbone(features, bandwidth_id=bandwidth_id)

    return Vocos(extractor, parts.backbone, parts.head), Calling(front, call), parts.head


def _wavtokenizer(config: Config) -> Parts:
    from decoder import heads, models

    owner = holder = _backbone_and_head(config, models, heads)
    for name in ("feature_extractor", "encodec", "quantizer", "vq", "layers", "0", "_codebook"):
        holder.add_module(name, holder := torch.nn.Module())  # the path to the codebook, without the encoder
    size = config["feature_extractor"]["init_args"]["vq_bins"]
    holder.register_buffer("embed", torch.empty(size, owner.backbone.input_channels))
    front = torch.nn.ModuleDict({"codebook": holder, "backbone": owner.backbone})
    return owner, _wavtokenizer_body(front), owner.head


def _transformers_wavtokenizer(config: Config) -> Parts:
    from transformers import WavTokenizerConfig, WavTokenizerModel

    model = WavTokenizerModel(WavTokenizerConfig(**config))
    codebook = model.encoder_model.quantizer.codebook
    del model.encoder_model.encoder, codebook.inited, codebook.cluster_size, codebook.embed_avg
    front = torch.nn.ModuleDict({"codebook": codebook, "backbone": model.backbone})
    return model, _wavtokenizer_body(front), model.head


def _wavtokenizer_body(front: torch.nn.Module) -> torch.nn.Module:
    front.register_buffer("bandwidth_id", torch.tensor([0]), persistent=False)

    def call(model: torch.nn.Module, codes: torch.Tensor) -> torch.Tensor:
        features = torch.nn.functional.embedding(codes[:, 0], model.codebook.embed)
        return model.backbone(features.transpose(1, 2), model.bandwidth_id)

    return Calling(front, call)


def _backbone_and_head(config: Config, models: Any, heads: Any) -> torch.nn.Module:
    head = heads.ISTFTHead(**config["head"]["init_args"])
    # An assertion in the inverse STFT waits for the GPU, which alone would keep it out of a CUDA graph.
    source, namespace = inspect.getmodule(head.istft), {}
    exec(compile(inspect.getsource(source), source.__file__, "exec", optimize=1), namespace)
    head.istft.__class__ = namespace["ISTFT"]
    return torch.nn.ModuleDict(
        {"backbone": models.VocosBackbone(**config["backbone"]["init_args"]), "head": head}
    )


def _dac(config: Config) -> Parts:
    from dac.model.dac import DAC

    model = _decoder_alone(DAC(**config))
    body = Calling(model, lambda model, codes: model.decode(model.quantizer.from_codes(codes)[0]))
    return model, body, torch.nn.Identity()


def _transformers_dac(config: Config) -> Parts:
    from transformers import DacConfig, DacModel

    model = _decoder_alone(DacModel(DacConfig(**config)))
    body = Calling(model, lambda model, codes: model.decoder(model.quantizer.from_codes(codes)[0]))
    return model, body, torch.nn.Identity()


def _snac(config: Config) -> Parts:
    from snac import SNAC
    from snac.attention import SinusoidalEmbeddings

    model = _decoder_alone(SNAC(**config))
    for module in model.modules():
        if isinstance(module, SinusoidalEmbeddings):  # its scale, a 1 in fp32, would make fp16 attention fail
            module.register_forward_hook(lambda _, __, output: (output[0], output[1].to(output[0].dtype)))
    return model, Calling(model, lambda model, *levels: model.decode(list(levels))), torch.nn.Identity()


def _oobleck(config: Config) -> Parts:
    from diffusers import AutoencoderOobleck

    model = folded(AutoencoderOobleck(**config))
    del model.encoder
    return model, model.decoder, torch.nn.Identity()


def without_package(name: str, *unused: str) -> Any:
    """Imports a module without its packages' `__init__`, which would load a whole TTS system.

    The `unused` modules that it imports need not be installed.
    """
    top, *inner, _ = name.split(".")
    folder = Path(
        sys.modules[top].__path__[0] if top in sys.modules else find_spec(top).submodule_search_locations[0]
    )
    for depth in range(len(inner) + 1):
        package = sys.modules.setdefault(own := ".".join([top, *inner[:depth]]), ModuleType(own))
        package.__path__ = [str(folder.joinpath(*inner[:depth]))]
    sys.modules.update({own: mock.MagicMock() for own in unused})
    return import_module(name)


def _decoder_alone(model: torch.nn.Module) -> torch.nn.Module:
    """DAC or SNAC without what only encoding uses, and with weight norm folded."""
    del model.encoder
    for quantizer in model.quantizer.quantizers:
        del quantizer.in_proj
    return folded(model)


def folded(model: torch.nn.Module) -> torch.nn.Module:
    for module in list(model.modules()):
        if parametrize.is_parametrized(module):
            parametrize.remove_parametrizations(module, "weight")
        elif hasattr(module, "weight_g"):
            torch.nn.utils.remove_weight_norm(module)
    return model


def _from(module: str, builder: str, config: Config) -> Parts:
    """Imported late, because those modules import this one."""
    return getattr(import_module(f"tools.{module}"), builder)(config)


_BUILDERS: dict[str, Callable[..., Parts]] = {
    "BigVgan": _bigvgan,
    "HifiGan": _hifigan,
    "SpeechT5HifiGan": _speecht5,
    "SpeechBrainHifiGan": _speechbrain,
    "Vocos": _vocos,
    "VocosEncodec": _vocos_encodec,
    "WavTokenizer": _wavtokenizer,
    "TransformersWavTokenizer": _transformers_wavtokenizer,
    "Dac": _dac,
    "TransformersDac": _transformers_dac,
    "Snac": _snac,
    "Hift": partial(_from, "upstream_conditioned", "hift"),
    "StyleTts": partial(_from, "upstream_conditioned", "styletts"),
    "Xtts": partial(_from, "upstream_conditioned", "xtts"),
    "IndexTts": partial(_from, "upstream_conditioned", "indextts"),
    "Oobleck": _oobleck,
    "Mimi": partial(_from, "upstream_causal", "mimi"),
    "QwenTts": partial(_from, "upstream_causal", "qwen"),
}
