"""Runs a model on the device and at the precision that were asked for, or the best that prove right."""

import os
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, get_args

from vocoder.common.cores import MAX_THREADS, usable_cores
from vocoder.errors import DeviceError, OutOfDeviceMemory, VocoderError, VocoderWarning
from vocoder.executors.executor import Executor, PrecisionRequest
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph.context import Piece
from vocoder.graph.node import Graph
from vocoder.graph.rules import fuse
from vocoder.inputs.kind import require_finite
from vocoder.loading.definition import Definition
from vocoder.runtime.devices import must_beat_cpu
from vocoder.runtime.race import Race
from vocoder.runtime.turns import Push, Turns

if TYPE_CHECKING:
    from vocoder.executors.cpu.executor import CpuExecutor
    from vocoder.executors.vulkan.gpu import Gpu

PROMISED_SNR = 40.0  # dB, with default settings
# While a stream is open, a decode takes the device for about so many frames at a time.
CPU_TURN_FRAMES, GPU_TURN_FRAMES = 64, 1024
GPU_TURN_CHUNKS = 8  # otherwise. The GPU idles between turns, but a new stream must not wait long

_engines: "weakref.WeakSet[Engine]" = weakref.WeakSet()


def check_precision(precision: str, device: str) -> None:
    if precision not in get_args(PrecisionRequest):
        raise VocoderError(f"{precision!r} is not a precision. Use {', '.join(get_args(PrecisionRequest))}.")
    if device == "cpu" and precision not in ("auto", "fp32"):
        raise VocoderError(f"The CPU computes in fp32 alone, so {precision} needs a GPU. Drop --precision.")


def check_threads(threads: int | None) -> None:
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= MAX_THREADS):
        raise VocoderError(f"--threads takes a whole number from 1 to {MAX_THREADS}, not {threads!r}.")


def _require_finite_input(request: Piece) -> None:
    for key, values in request.features.items():
        require_finite(values, request.name if key == "mel" else f"{request.name}, `{key}`")


class Engine:
    """Safe to share between threads. `auto` may fall back, and says so; an explicit choice fails instead."""

    executor: Executor
    device: str

    def __init__(
        self,
        definition: Definition,
        device: str,
        precision: PrecisionRequest,
        fused: bool,
        threads: int | None,
        open_gpu: "Callable[[], Gpu] | None",
    ) -> None:
        self.graph = fuse(definition.graph)[0] if fused else definition.graph
        self.notes: list[str] = []  # why it is not running on a GPU, wholly in fp16
        self.gpu: Gpu | None = None
        self._definition, self._name, self._fused, self.threads = definition, definition.name, fused, threads
        self._asked_device, self._asked_precision = device, precision
        self._turns = Turns()
        # While any stream is open, a decode runs in short parts so that pushes can run between them.
        self.streams: weakref.WeakSet[object] = weakref.WeakSet()
        self._owned = ExitStack()
        weakref.finalize(self, self._owned.close).atexit = False  # at exit, the system frees it sooner
        self._fp32: dict[Graph, Executor] = {}  # for chunks that overflow, and for `run_aside`
        self._prove_streams: Callable[[], None] | None = None  # until a GPU's first push
        self._closed = False
        self._disowned = False  # the executor belongs to the process that this one was forked from
        try:
            self._start(open_gpu)
        except BaseException:
            self._owned.close()
            raise
        _engines.add(self)

    def run(self, requests: Sequence[Piece]) -> None:
        """Fills each request with finite samples, or raises."""
        context = self.executor.context
        short = context.margin + max(GPU_TURN_FRAMES if self.gpu else CPU_TURN_FRAMES, context.margin)
        long = self.executor.chunk_frames * (GPU_TURN_CHUNKS if self.gpu else 1)
        try:
            for part in self._parts(requests, long):
                for turn in self._parts(part, short) if self.streams else [part]:
                    with self._turns.alone():
                        self._run_somewhere(partial(self._run, turn))
        except VocoderError:
            for request in requests:  # only a whole request can say at which frame
                _require_finite_input(request)
            raise

    def run_aside(self, graph: Graph, request: Piece) -> None:
        """Runs a further graph on the same device, in fp32."""
        with self._turns.alone():
            self._run_somewhere(lambda: self._require_none(self._in_fp32(graph).run([request])))

    def open_stream(self, stream: object) -> None:
        limit = self.executor.max_streams
        if limit and len(self.streams) >= limit:
            raise VocoderError(
                f"{self._name}: {limit:,} streams are open, and the state of no more fits on {self.device}. "
                "Flush or drop one first."
            )
        self.streams.add(stream)

    @property
    def host_lock(self) -> AbstractContextManager[object]:
        """Held while a push is checked. Threads that wait here do not fight each other for the GIL."""
        return self._turns.host_lock

    def push(self, pieces: Sequence[Piece]) -> list[Exception | None]:
        """Runs streams' pieces along with those that other threads are waiting on. Each fails alone."""
        pushes = list(map(Push, pieces))
        self._turns.share(pushes, self._serve)
        return [push.error for push in pushes]

    def _serve(self, pushes: list[Push]) -> None:
        try:
            self._run_somewhere(partial(self._run, [push.piece for push in pushes]))
        except (VocoderError, MemoryError) as error:
            if len(pushes) == 1:
                pushes[0].error = error
            else:  # find out whose fault it is
                for push in pushes:
                    self._serve([push])
        for push in pushes:
            push.done = True

    def _parts(self, requests: Sequence[Piece], most: int) -> Iterator[Sequence[Piece]]:
        """Of `most` frames or fewer, so that no push waits for a whole job."""
        context, part, room = self.executor.context, list[Piece](), 0
        if not context.divisible or sum(request.frames for request in requests) <= most:
            yield requests
            return
        for request in sorted(requests, key=lambda request: request.frames):  # alike ones run best together
            for piece in context.cut(request, most):
                if piece.frames > room and part:
                    yield part
                    part = []
                room = (room if part else most) - piece.frames
                part.append(piece)
        yield part

    def _run_somewhere(self, run: Callable[[], None]) -> None:
        if self._closed:
            raise VocoderError(f"{self._name}: the model is closed. Load it again.")
        if self._disowned:
            self._restart()
        if self.gpu:
            self.gpu.device.polls = not self._turns.crowded
        while True:  # matrices, then the plain kernels, then the CPU, which raises no DeviceError
            try:
                return run()
            except DeviceError as error:
                if isinstance(error, OutOfDeviceMemory) and not self._may_use_cpu:
                    raise self._refusal(error) from None  # the model stays open, since memory comes back
                self._fall_back(error)

    def close(self) -> None:
        with self._turns.alone():
            self._release()

    def after_fork(self) -> None:
        """In the child, where a driver's threads are gone, and so is any thread that was decoding."""
        if self.gpu or self._turns.busy:
            self._disowned = True
            self._owned.pop_all()  # closing would wait for those threads, or free the parent's memory
        self._turns = Turns()

    def _start(self, open_gpu: "Callable[[], Gpu] | None") -> None:
        try:
            if open_gpu is None:
                self._use_cpu()
            else:
                self._use_gpu(open_gpu())
        except DeviceError as error:
            self._fall_back(error)

    def _restart(self) -> None:
        if self.gpu:
            raise VocoderError(
                f"{self._name}: the model was loaded on a GPU before this process was forked, and a GPU does "
                'not survive a fork. Use the "spawn" start method, or load the model only after forking.'
            )
        self._use_cpu()
        self._disowned, self._fp32 = False, {}

    def _run(self, requests: Sequence[Piece]) -> None:
        if self._prove_streams and any(request.streamed for request in requests):
            self._prove_streams()
            self._prove_streams = None
        failed = self.executor.run(requests)
        if not failed:
            return
        for request in requests:  # an input that is not finite is no overflow
            _require_finite_input(request)
        precision = self.executor.precision
        if self.gpu and precision != "fp32":
            if self._asked_precision != "auto":
                raise VocoderError(
                    f"{self._name}: this input overflows {precision}. Use --precision auto or fp32."
                )
            if self.graph not in self._fp32:
                self._warn(f"part of the input overflows {precision}, so such parts are redone in fp32")
            failed = self._in_fp32(self.graph).run(failed)
        self._require_none(failed)

    def _require_none(self, failed: list[Piece]) -> None:
        if failed:
            raise VocoderError(f"{self._name}: even fp32 overflows. Check the checkpoint, and a mel's scale.")

    def _in_fp32(self, graph: Graph) -> Executor:
        if graph not in self._fp32:
            if self.gpu:
                from vocoder.executors.vulkan.executor import VulkanExecutor

                made: Executor = VulkanExecutor(graph, self.gpu, "fp32")
            else:
                from vocoder.executors.cpu.executor import CpuExecutor

                made = CpuExecutor(graph, self.threads)
            self._fp32[graph] = self._owned.enter_context(closing(made))
        return self._fp32[graph]

    @property
    def _may_use_cpu(self) -> bool:
        return self._asked_device == "auto" and self._asked_precision in ("auto", "fp32")

    def _new_cpu(self) -> "CpuExecutor | ReferenceExecutor":
        from vocoder.executors.cpu.executor import CpuExecutor  # loads LLVM, which a GPU run is spared

        return (CpuExecutor if self._fused else ReferenceExecutor)(self.graph, self.threads)

    def _use_cpu(self) -> None:
        cpu = self._new_cpu()
        self.executor, self.device = self._owned.enter_context(closing(cpu)), cpu.description
        self._closed = False

    def _use_gpu(self, gpu: "Gpu") -> None:
        from vocoder.runtime.probe import Probe  # needs a Vulkan loader

        self.gpu, self.device = self._owned.enter_context(closing(gpu)), gpu.description
        probe, precision = Probe(gpu, self.graph, self._definition), self._asked_precision
        race = None
        if self._may_use_cpu and must_beat_cpu(gpu.capabilities):
            key = f"{probe.key} {precision} {self.threads or usable_cores()}"
            race = Race(key, self._definition.architecture.takes)
        if race and self._yields_to_cpu(race.known_gain()):
            return
        verdict = probe.choose(precision)
        self.executor, self.notes = self._owned.enter_context(closing(verdict.executor)), verdict.notes
        if race and self._yields_to_cpu(race.gain(self.executor, self._new_cpu)):
            return
        self._closed, self._prove_streams = False, partial(probe.prove_streams, verdict.executor)
        if verdict.snr < PROMISED_SNR:
            self._warn(f"{self.executor.precision} reaches only {verdict.snr:.0f} dB against fp32")

    def _yields_to_cpu(self, gain: float | None) -> bool:
        if gain is None or gain >= 1:
            return False
        self.notes = [f"the CPU decoded this model {1 / gain:.1f}x as fast as {self.device}"]
        self._release()
        self._use_cpu()
        return True

    def _fall_back(self, error: DeviceError) -> None:
        """From a GPU's matrices to its plain kernels, and from those to the CPU."""
        gpu, cause, refusal = self.gpu, self._cause(error), self._refusal(error)
        self._release()
        if gpu and self._may_blame_matrices(gpu, error):
            try:
                self._use_gpu(gpu.without_matrices())
            except DeviceError:
                self._release()  # so the matrices were not the cause, and the first error stands
        if not self._closed:
            self.notes.insert(0, cause)
        elif self._may_use_cpu:
            self.notes = [cause]
            self._use_cpu()
        else:
            raise refusal from None
        if gpu:
            outcome = "It goes on without its matrix units" if self.gpu else "The CPU takes over"
            self._warn(f"{cause}. {outcome}")

    def _may_blame_matrices(self, gpu: "Gpu", error: DeviceError) -> bool:
        """`split` cannot do without them, and `fp32` does not use them. A hung GPU is still busy."""
        optional = gpu.capabilities.matrices and self._asked_precision not in ("split", "fp32")
        return bool(optional) and not gpu.device.hung and not isinstance(error, OutOfDeviceMemory)

    def _cause(self, error: DeviceError) -> str:
        return f"{self.device}: {error}" if self.gpu else str(error)

    def _refusal(self, error: DeviceError) -> DeviceError:
        return DeviceError(
            f"Cannot decode with device {self._asked_device} and precision {self._asked_precision}: "
            f"{self._cause(error)}. `vocoder devices` shows what there is; "
            "with both on auto, the CPU takes over."
        )

    def _release(self) -> None:
        self._closed, self.gpu, self._fp32, self._prove_streams = True, None, {}, None
        self._owned.close()

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self._name}: {message}.", VocoderWarning, stacklevel=2)


def _after_fork() -> None:
    for engine in _engines:
        engine.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
