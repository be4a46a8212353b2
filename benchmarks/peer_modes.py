"""Upstream PyTorch with each switch that a user can flip, from a host array to a host array."""

import copy
import io
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import partial

import torch

from tools import upstream
from tools.upstream import Input, Upstream
from vocoder.architectures.families import read_architecture
from vocoder.architectures.istftnet import IstftNet
from vocoder.architectures.seeded import SeededWeights
from vocoder.common.arrays import Floats, snr
from vocoder.diagnostics.timing import measure
from vocoder.loading import catalog

Decode = Callable[[], Floats]

WARM_RUNS = 4  # TorchScript profiles a function before it fuses it
# The body's type, and whether TF32 may serve for convolutions and for other products.
PRECISIONS = {
    "fp32": (torch.float32, False, False),
    "TF32 convs": (torch.float32, True, False),
    "TF32": (torch.float32, True, True),
    "fp16": (torch.float16, True, True),
}


@dataclass(frozen=True)
class Mode:
    name: str
    prepare: Callable[[Input], Decode]
    uncompiled: Callable[[Input], Decode] | None = None  # the same mode without torch.compile


class Peer:
    """A catalog model on seeded weights."""

    def __init__(self, name: str, device: str) -> None:
        config, weights = catalog.catalog()[name].config, SeededWeights()
        architecture = read_architecture(config, name)
        self._graph, self._takes = architecture.build(weights), architecture.takes
        self._family, self._on_gpu = architecture.family, device != "cpu"
        # torch.istft, which these use, waits for the GPU.
        self._head_fits_graph = getattr(architecture, "padding", None) != "center" and not isinstance(
            architecture, IstftNet
        )
        build = upstream.build_original_dac if config.get("model_type") == "dac" else upstream.build
        with redirect_stdout(io.StringIO()):  # upstream prints as it builds
            self._plain = self._fastest = build(config, name, weights.made)
            self._label = ""
            if self._on_gpu and self._family == "BigVGAN":
                self._label = "CUDA kernel, "
                self._fastest = upstream.build(config, name, weights.made, cuda_kernel=True)
        for model in (self._plain, self._fastest):
            torch.nn.ModuleList([model.body, model.head]).to(device)
        self._modes = {mode.name: mode for mode in (self._gpu_modes() if self._on_gpu else self._cpu_modes())}

    def mode_names(self) -> list[str]:
        return list(self._modes)

    @torch.inference_mode()
    def portable_reference(self, frames: int) -> Floats:
        """True fp32, with our noise, and with the head on the CPU.

        On long clips cuFFT does not ignore the imaginary parts of DC and Nyquist, as PyTorch documents and
        does on the CPU. Upstream's Vocos head then matches itself to only 30 dB.
        """
        switch(tf32_convs=False, tf32_products=False, search=False)
        model = self._plain
        with upstream.injected(self._noise(frames), model.device):
            hidden = model.body(*model.tensors(upstream.example(self._takes, frames)))
        return copy.deepcopy(model.head).cpu()(hidden.cpu()).reshape(-1).numpy()

    def time(self, mode_name: str, frames: int, seconds: float, own_source: bool) -> tuple[float, float]:
        """Milliseconds, and the SNR against upstream's own true fp32 on the same device.

        A model with its own noise or source is timed with that, and checked with a fixed one. That would take
        a second compilation, so there a compiled mode gets the SNR of its uncompiled twin.
        """
        mode, given, noise = (
            self._modes[mode_name],
            upstream.example(self._takes, frames),
            self._noise(frames),
        )
        switch(tf32_convs=False, tf32_products=False, search=False)
        with upstream.injected(noise, self._plain.device):
            reference = self._plain(given)

        def timed() -> tuple[float, float]:
            with upstream.injected(noise, self._plain.device):
                audio = (mode.uncompiled or mode.prepare)(given)() if noise or own_source else None
            decode = mode.prepare(upstream.example(self._takes, frames, source=not own_source))
            accuracy = snr(reference, decode() if audio is None else audio)
            return 1e3 * measure(decode, seconds).median, accuracy

        # Each thread remembers cuDNN's first choice for a shape, even one that was made without a search.
        with ThreadPoolExecutor(1) as fresh:
            return fresh.submit(timed).result()

    def _noise(self, frames: int) -> list[Floats]:
        return upstream.our_noise(self._graph, self._takes.example_features(frames))

    def _gpu_modes(self) -> Iterator[Mode]:
        yield Mode("as published", partial(_as_published, self._plain))
        # TF32 can cost a spectral head its accuracy, so those models need graphs without it too.
        spectral = not isinstance(self._plain.head, torch.nn.Identity)
        for precision in PRECISIONS if spectral else ("TF32", "fp16"):
            resident = partial(self._resident, self._fastest, precision)
            if precision in ("TF32", "fp16"):
                yield Mode(f"{self._label}{precision}", partial(resident, graphed=False))
            yield Mode(f"{self._label}{precision}, CUDA graph", resident)
            resident = partial(self._resident, self._plain, precision)  # a CUDA kernel cannot be traced
            yield Mode(f"torch.compile, {precision}, CUDA graph", partial(resident, compiled=True), resident)

    def _cpu_modes(self) -> Iterator[Mode]:
        published = partial(_as_published, self._plain)
        yield Mode("as published", published)
        if self._family in ("HiFi-GAN", "Vocos"):  # BigVGAN's filters and a complex STFT do not export
            yield Mode("ONNX Runtime", self._onnx)
        compiled = partial(self._resident, self._plain, "fp32", graphed=False, compiled=True)
        yield Mode("torch.compile", compiled, published)

    def _resident(
        self, model: Upstream, precision: str, given: Input, graphed: bool = True, compiled: bool = False
    ) -> Decode:
        """The input is copied into tensors that stay on the device, as a CUDA graph needs."""
        dtype, *tf32 = PRECISIONS[precision]
        switch(*tf32, search=True)
        model = replace(model, body=copy.deepcopy(model.body).to(dtype))
        with torch.inference_mode():
            resident = model.tensors(given)
        hosts = list(map(torch.from_numpy, upstream.arrays(given)))
        body, head = model.body, model.head
        if compiled:
            torch.compiler.reset()  # or after eight compilations it would quietly stop compiling
            body = torch.compile(body, dynamic=False)
        inside, outside = (
            (head, torch.nn.Identity()) if self._head_fits_graph else (torch.nn.Identity(), head)
        )

        def run() -> torch.Tensor:
            return inside(body(*(x.to(dtype) if x.is_floating_point() else x for x in resident)).float())

        with torch.inference_mode():
            for _ in range(WARM_RUNS):  # searches and compilation cannot happen during capture
                run()
            step = captured(run) if graphed else run

        @torch.inference_mode()
        def decode() -> Floats:
            for tensor, host in zip(resident, hosts, strict=False):
                tensor.copy_(host)
            if len(hosts) < len(resident):
                resident[-1].copy_(model.source(*resident[:-1]))
            return outside(step()).reshape(-1).cpu().numpy()

        return decode

    def _onnx(self, mel: Floats) -> Decode:
        import onnxruntime

        model, exported = self._plain, io.BytesIO()
        torch.onnx.export(model.body, (torch.tensor(mel)[None],), exported, input_names=["mel"], dynamo=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()  # its own default ignores `taskset`
        session = onnxruntime.InferenceSession(exported.getvalue(), options)

        @torch.inference_mode()
        def decode() -> Floats:
            return model.head(torch.from_numpy(session.run(None, {"mel": mel[None]})[0])).reshape(-1).numpy()

        return decode


def _as_published(model: Upstream, given: Input) -> Decode:
    switch(tf32_convs=True, tf32_products=False, search=False)
    return partial(model, given)


def captured(run: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = run()

    def replay() -> torch.Tensor:
        graph.replay()
        return output

    replay.source = run  # the graph holds only the addresses of the weights that this keeps alive
    return replay


def switch(tf32_convs: bool, tf32_products: bool, search: bool) -> None:
    torch.backends.cudnn.allow_tf32 = tf32_convs
    torch.backends.cuda.matmul.allow_tf32 = tf32_products
    torch.backends.cudnn.benchmark = search
