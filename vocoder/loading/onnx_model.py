"""The decoder in an ONNX file: all of a HiFi-GAN or Vocos, or the end of a whole TTS model like Piper's."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from vocoder.architectures.architecture import Architecture
from vocoder.architectures.settings import Settings
from vocoder.architectures.vocos import Vocos, model_settings
from vocoder.architectures.weights import Weights
from vocoder.common.arrays import Array, Floats
from vocoder.errors import VocoderError
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.formats.checkpoint import generator_among
from vocoder.formats.config import read_config
from vocoder.formats.onnx_file import OnnxFile
from vocoder.formats.reading import reading
from vocoder.graph import layers
from vocoder.graph.node import Graph, graph_input
from vocoder.loading.proof import Result, prove
from vocoder.loading.sources import onnx_companions
from vocoder.loading.structure import A_FORK, Structure
from vocoder.mel.recipe import periodic_hann

_FIRST_LAYERS = {
    **dict.fromkeys(("conv_pre", "backbone.embed", "asr_res.0"), "mel"),
    "cond": "speaker",
    "F0_conv": "f0",
    "N_conv": "energy",
    "encode.norm1.fc": "style",
    "generator.noise_convs.0": "source",
}


class OnnxModel:
    def __init__(self, path: Path) -> None:
        self.file = file = OnnxFile(path)
        with reading(path):
            self._tensors = generator_among(file.tensors)
            named = generator_among({f"{name}.": layer for name, layer in file.convolutions.items()})
        self._convolutions = {name[:-1]: layer for name, layer in named.items()}
        # The values of the ONNX graph that our graph takes, by our names for them.
        self.inputs = {
            ours: self._convolutions[x].input for x, ours in _FIRST_LAYERS.items() if x in self._convolutions
        }
        if "mel" not in self.inputs:
            raise VocoderError(
                f"{path}: it holds no HiFi-GAN, VITS, Kokoro or Vocos decoder whose layers still have their "
                "names. Use a file as it was exported, without quantisation."
            )
        own = {layer.output for layer in self._convolutions.values()}
        self.outputs = [value.name for value in file.graph.output if own & file.sources([value.name])]
        self.audio_axes = 0  # of the file's output, which the proof finds out

    def architecture(self, settings: Mapping[str, Any]) -> Architecture:
        attributes = {
            f"{name}.{key}": value
            for name, x in self._convolutions.items()
            for key, value in x.attributes.items()
        }
        structure = Structure(str(self.file.path), self._tensors, attributes)
        return structure.architecture({**self._stated(structure.has("backbone")), **settings})

    def proven_graph(self, architecture: Architecture) -> Graph:
        tensors, name = dict(self._tensors), str(self.file.path)
        if isinstance(architecture, Vocos):
            tensors["head.istft.window"] = periodic_hann(architecture.n_fft).astype(np.float32)
        graph = architecture.build(Weights(tensors, name, A_FORK))
        layer_outputs = [layer.output for layer in self._convolutions.values()]
        session = self.file.session(self.outputs + layer_outputs, list(self.inputs.values()))

        def original(inputs: dict[str, Array], noise: list[Floats]) -> Result:
            if "style" in inputs:
                inputs["style"] = inputs["style"][:, :, 0]
            runs = [  # some exports take one clip at a time
                session.run(None, {value: inputs[key][[clip]] for key, value in self.inputs.items()})
                for clip in range(len(inputs["mel"]))
            ]
            results = [np.vstack(parts) for parts in zip(*runs, strict=True)]
            audio, *others = results[: len(self.outputs)]
            if isinstance(architecture, Vocos) and len(others) == 2:
                audio = _inverse_stft(architecture, audio * others[0], audio * others[1])
            else:
                self.audio_axes = runs[0][0].ndim
            return Result(audio, dict(zip(self._convolutions, results[len(self.outputs) :], strict=True)))

        prove(name, graph, architecture.takes, original)
        return graph

    def _stated(self, vocos: bool) -> dict[str, Any]:
        """What sherpa-onnx puts in a file's metadata, or else what Piper or Vocos put beside it."""
        metadata = self.file.metadata
        piper, config = (self.file.path.with_name(name) for name in onnx_companions(self.file.path.name))
        stated: dict[str, Any] = {}
        with reading(self.file.path):
            if piper.is_file():
                stated["sample_rate"] = read_config(piper).get("audio", {}).get("sample_rate")
            if vocos and "hop_length" in metadata:
                Settings(metadata, str(self.file.path)).choice("window_type", ("hann",), "hann")
                stated["head.init_args.hop_length"] = int(metadata["hop_length"])
                stated["head.init_args.padding"] = "center" if int(metadata["center"]) else "same"
            elif vocos and config.is_file():
                published = Vocos(model_settings(Settings(read_config(config), str(config))))
                stated["head.init_args.hop_length"] = published.hop
                stated["head.init_args.padding"] = published.padding
                stated["sample_rate"] = published.takes.known_rate
            if "sample_rate" in metadata:
                stated["sample_rate"] = int(metadata["sample_rate"])
        return {key: value for key, value in stated.items() if value is not None}


def _inverse_stft(vocos: Vocos, real: Floats, imaginary: Floats) -> Floats:
    """Vocos is exported without this last step, for which ONNX has no operator."""
    parts = graph_input(real.shape[1], "real"), graph_input(real.shape[1], "imaginary")
    window = periodic_hann(vocos.n_fft).astype(np.float32)
    with closing(ReferenceExecutor(Graph(layers.inverse_stft(*parts, window, vocos.hop, vocos.trim)))) as cpu:
        return np.stack(
            [cpu.run_clip({"real": a, "imaginary": b}) for a, b in zip(real, imaginary, strict=True)]
        )
