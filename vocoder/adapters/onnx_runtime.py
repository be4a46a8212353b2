"""Stands in for ONNX Runtime's session of a TTS model, and takes its decoder over."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from vocoder.errors import VocoderError
from vocoder.executors.executor import PrecisionRequest
from vocoder.formats.checkpoint import file_digest
from vocoder.loading.definition import Definition
from vocoder.loading.onnx_model import OnnxModel
from vocoder.model import Vocoder


class Session:
    """Runs the model's front in ONNX Runtime, and its decoder in `vocoder`."""

    def __init__(self, model: OnnxModel, vocoder: Vocoder, options: Mapping[str, Any]) -> None:
        self.vocoder = vocoder
        self._model_path = str(model.file.path)  # ONNX Runtime's sessions have it, and kokoro-onnx reads it
        self._inputs, [self._audio], self._axes = model.inputs, model.outputs, model.audio_axes
        self._outputs = {
            value.name: [
                axis.dim_value or axis.dim_param or None for axis in value.type.tensor_type.shape.dim
            ]
            for value in model.file.graph.output
        }
        others = [name for name in self._outputs if name != self._audio]  # such as Piper's alignments
        self._front_outputs = list(dict.fromkeys([*self._inputs.values(), *others]))
        self._front = model.file.session(self._front_outputs, **options)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Any]:
        if unknown := set(output_names or ()) - self._outputs.keys():
            raise VocoderError(f"The model has no output `{min(unknown)}`, only {', '.join(self._outputs)}.")
        values = dict(zip(self._front_outputs, self._front.run(None, input_feed, run_options), strict=True))
        inputs = {name: values[value] for name, value in self._inputs.items()}
        audio = self.vocoder.decode(inputs.pop("mel"), inputs=inputs, layout="bands-first", mel_scale="as-is")
        values[self._audio] = audio.reshape(*[len(audio), *[1] * self._axes][: self._axes - 1], -1)
        return [values[name] for name in output_names or self._outputs]

    def get_outputs(self) -> list[Any]:
        types = {value.name: value.type for value in self._front.get_outputs()} | {
            self._audio: "tensor(float)"
        }
        return [
            SimpleNamespace(name=name, shape=shape, type=types[name]) for name, shape in self._outputs.items()
        ]

    def __getattr__(self, name: str) -> Any:
        """The front has the model's inputs, metadata and providers, but only `run` knows of the decoder."""
        if name.startswith("get_"):
            return getattr(self._front, name)
        raise AttributeError(f"vocoder's session has no `{name}`, only `run` and the `get_` methods")


def onnx_session(
    path: str | os.PathLike[str],
    sess_options: Any = None,
    providers: Any = None,
    provider_options: Any = None,
    *,
    device: str | None = None,
    precision: PrecisionRequest = "auto",
    threads: int | None = None,
) -> Session:
    """Like `onnxruntime.InferenceSession`, whose arguments serve the front. Raises unless the two agree."""
    model = OnnxModel(file := Path(path).expanduser())
    if len(model.outputs) != 1:
        raise VocoderError(f"{path}: its decoder does not end in audio. For a Vocos, use Vocoder.load.")

    def define() -> Definition:
        architecture = model.architecture({})
        return Definition(file.name, architecture, model.proven_graph(architecture), file_digest(file), file)

    if threads is None:  # a host that limits ONNX Runtime means to limit the decoder too
        threads = getattr(sess_options, "intra_op_num_threads", 0) or None
    if sess_options is None:
        import onnxruntime

        # After the front, its threads would spin on the cores that the decoder needs.
        sess_options = onnxruntime.SessionOptions()
        sess_options.add_session_config_entry("session.force_spinning_stop", "1")
    options = {"sess_options": sess_options, "providers": providers, "provider_options": provider_options}
    return Session(model, Vocoder.start(define, device, precision, threads=threads), options)
