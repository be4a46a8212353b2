"""Upstream PyTorch with each switch that a user can flip, from a host array to a host array."""

import copy
import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from tools import upstream
from tools.upstream import Step, Upstream
from vocoder.arrays import Floats

Decode = Callable[[], Floats]


@dataclass(frozen=True)
class Mode:
    name: str
    prepare: Callable[[Floats], Decode]


class Peer:
    def __init__(
        self, config: Mapping[str, Any], name: str, weights: Mapping[str, Floats], on_gpu: bool
    ) -> None:
        self._on_gpu, self._is_bigvgan = on_gpu, "activation" in config
        self._models = {"": upstream.build(config, name, weights)}
        if on_gpu and self._is_bigvgan:
            self._models["CUDA kernel"] = upstream.build(config, name, weights, cuda_kernel=True)
        for model in self._models.values():
            torch.nn.ModuleList([model.body, model.head]).to("cuda" if on_gpu else "cpu")

    def reference(self, mel: Floats) -> Floats:
        """True fp32: PyTorch's default lets convolutions use TF32."""
        _switch(tf32_convs=False, tf32_products=False, search=False)
        return self._models[""](mel)

    @torch.inference_mode()
    def portable_reference(self, mel: Floats) -> Floats:
        """As `reference`, but with the head on the CPU.

        On long clips cuFFT does not ignore the imaginary parts of DC and Nyquist, as PyTorch documents and
        does on the CPU. Upstream's Vocos head then matches itself to only 30 dB.
        """
        _switch(tf32_convs=False, tf32_products=False, search=False)
        model = self._models[""]
        hidden = model.body(torch.tensor(mel, device="cuda" if self._on_gpu else "cpu")[None])
        return copy.deepcopy(model.head).cpu()(hidden.cpu()).reshape(-1).numpy()

    def modes(self, compiled: bool) -> Iterator[Mode]:
        yield Mode("as published", self._as_published)
        *_, (label, fastest) = self._models.items()
        if self._on_gpu:
            if not label:  # TF32 products cost Vocos its accuracy, so it needs a graph without them
                yield _gpu_mode("CUDA graph", fastest.body, fastest, torch.float32, graphed=True, tf32=False)
            for dtype, word in ((torch.float32, "TF32"), (torch.float16, "fp16")):
                body = copy.deepcopy(fastest.body).to(dtype)
                name = ", ".join(filter(None, (label, word)))
                yield _gpu_mode(name, body, fastest, dtype, graphed=False)
                yield _gpu_mode(f"{name}, CUDA graph", body, fastest, dtype, graphed=True)
                if compiled:  # upstream's CUDA kernel cannot be traced
                    body = torch.compile(copy.deepcopy(self._models[""].body).to(dtype), dynamic=False)
                    yield _gpu_mode(f"torch.compile, {word}, CUDA graph", body, fastest, dtype, graphed=True)
        else:
            if not self._is_bigvgan:  # whose filters do not export
                yield Mode("ONNX Runtime", self._onnx)
            if compiled:
                model = Upstream(torch.compile(fastest.body, dynamic=False), fastest.head)
                yield Mode("torch.compile", lambda mel: lambda: model(mel))

    def _as_published(self, mel: Floats) -> Decode:
        _switch(tf32_convs=True, tf32_products=False, search=False)
        return lambda: self._models[""](mel)

    def _onnx(self, mel: Floats) -> Decode:
        import onnxruntime

        model, exported = self._models[""], io.BytesIO()
        torch.onnx.export(model.body, (torch.tensor(mel)[None],), exported, input_names=["mel"], dynamo=False)
        session = onnxruntime.InferenceSession(exported.getvalue())

        @torch.inference_mode()
        def decode() -> Floats:
            return model.head(torch.from_numpy(session.run(None, {"mel": mel[None]})[0])).reshape(-1).numpy()

        return decode


def _gpu_mode(
    name: str, body: Step, model: Upstream, dtype: torch.dtype, graphed: bool, tf32: bool = True
) -> Mode:
    @torch.inference_mode()
    def prepare(mel: Floats) -> Decode:
        _switch(tf32_convs=True, tf32_products=tf32, search=True)
        resident = torch.tensor(mel, device="cuda")[None]

        def run_body() -> torch.Tensor:
            return body(resident.to(dtype)).float()

        run = _graphed(run_body) if graphed else run_body

        @torch.inference_mode()
        def decode() -> Floats:
            resident.copy_(torch.from_numpy(mel))
            return model.head(run()).reshape(-1).cpu().numpy()

        return decode

    return Mode(name, prepare)


def _graphed(run: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    run()  # algorithm searches and compilation cannot happen during capture
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = run()

    def replay() -> torch.Tensor:
        graph.replay()
        return output

    return replay


def _switch(tf32_convs: bool, tf32_products: bool, search: bool) -> None:
    torch.backends.cudnn.allow_tf32 = tf32_convs
    torch.backends.cuda.matmul.allow_tf32 = tf32_products
    torch.backends.cudnn.benchmark = search
