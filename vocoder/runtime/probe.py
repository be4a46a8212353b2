"""Checks a GPU against the CPU the first time that it meets a model, and remembers the result."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vocoder import __version__
from vocoder.common.arrays import Floats, audible_snr
from vocoder.common.folders import cached_number
from vocoder.errors import DeviceError
from vocoder.executors.executor import Precision, PrecisionRequest
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.executors.vulkan.executor import VulkanExecutor
from vocoder.executors.vulkan.gpu import Gpu
from vocoder.executors.vulkan.inspection import run_each_way
from vocoder.executors.vulkan.shader import sources_digest
from vocoder.graph.context import Piece, State
from vocoder.graph.node import Features, Graph
from vocoder.graph.stages import stage_costs, with_fp32_stages
from vocoder.loading.definition import Definition

PROBE_FRAMES = 48
PROBE_SNR = 43.0  # dB: the promised 40, and a margin for inputs that are harder than the probe
# The search for stages that can stay in fp16 fits them to the probe's clips, so it needs a larger margin.
MIXED_SNR = 49.0
STREAM_SNR = 40.0  # against a whole decode at the same precision
BROKEN_SNR = 10.0  # no 16-bit type is this bad on a working driver


class Verdict(NamedTuple):
    executor: VulkanExecutor
    snr: float
    notes: list[str]  # why it is not wholly in fp16


class Probe:
    def __init__(self, gpu: Gpu, graph: Graph, definition: Definition) -> None:
        self._gpu, self._graph, self._takes = gpu, graph, definition.architecture.takes
        self._naive = definition.graph
        ours = f"{__version__} {sources_digest()}"
        self.key = f"probe {ours} {definition.digest} {len(graph.nodes)} {gpu.capabilities}"
        self._latest: tuple[object, VulkanExecutor] | None = None  # kept, since it is often the one to use

    def choose(self, asked: PrecisionRequest) -> Verdict:
        """The fastest allowed precision that proves accurate. The caller closes its executor."""
        try:
            verdict = self._choose_automatically() if asked == "auto" else self._check(asked)
            self._latest = None
            return verdict
        finally:
            self._drop_executor()

    def prove_streams(self, executor: VulkanExecutor) -> None:
        """Streams' states have shaders of their own. If those are wrong, pushes go without a state."""
        context = executor.context
        frames = self._takes.usable_frames(
            context.lookahead // context.output.rate + context.state_frames + PROBE_FRAMES // 2
        )
        key = f"{self.key} streams {executor.precision}"
        snr = cached_number(key, lambda: _stream_snr(executor, self._takes.example_features(frames)))
        if snr < STREAM_SNR:
            executor.program.states.limit = 0

    def _check(self, precision: Precision) -> Verdict:
        needed = BROKEN_SNR if precision in ("fp16", "bf16") else PROBE_SNR
        if (snr := self._snr(precision)) < needed:
            raise DeviceError(f"its results are wrong ({_shortfall(precision, snr, needed)})")
        return Verdict(self._executor(precision), snr, [])

    def _choose_automatically(self) -> Verdict:
        notes = []
        for precision in ("fp16", "split", "fp32") if self._gpu.capabilities.matrices else ("fp16", "fp32"):
            if (snr := self._snr(precision)) >= PROBE_SNR:
                break
            notes.append(_shortfall(precision, snr, PROBE_SNR))
        else:
            raise DeviceError(f"its results are wrong ({'; '.join(notes)})")
        # With every stage in fp32, `fp16` is this second precision. Perhaps fewer stages will do.
        if len(notes) == 1 and (stages := self._touchy_stages()):
            listed = ", ".join(map(str, sorted(stages)))
            note = f"{notes[0]}, so these upsampling stages are kept in fp32: {listed}"
            return Verdict(self._executor("fp16", stages), self._snr("fp16", stages), [note])
        return Verdict(self._executor(precision), snr, notes)

    def _touchy_stages(self) -> frozenset[int] | None:
        """Tries each stage in fp16, the costliest first.

        None if no stage but the first convolution can be.
        """
        costs = stage_costs(self._graph)
        stages = frozenset(range(len(costs)))
        for stage in sorted(stages, key=costs.__getitem__, reverse=True):
            if len(stages) > 1 and self._snr("fp16", stages - {stage}) >= MIXED_SNR:
                stages -= {stage}
        return stages if len(stages - {0}) < len(costs) - 1 else None

    def _snr(self, precision: Precision, fp32_stages: frozenset[int] = frozenset()) -> float:
        """On the worst clip, with the worst of the shaders that the GPU would use."""
        key = f"{self.key} {precision} {sorted(fp32_stages)}"
        return cached_number(key, lambda: self._measure(precision, fp32_stages))

    def _measure(self, precision: Precision, fp32_stages: frozenset[int]) -> float:
        with ThreadPoolExecutor(1) as pool:  # the CPU decodes while the driver compiles
            clips = pool.submit(lambda: self._clips)
            executor = self._executor(precision, fp32_stages)
        return min(
            audible_snr(expected, output)
            for features, expected in clips.result()
            for output in run_each_way(executor, features)
        )

    def _executor(self, precision: Precision, fp32_stages: frozenset[int] = frozenset()) -> VulkanExecutor:
        if not self._latest or self._latest[0] != (precision, fp32_stages):
            self._drop_executor()
            executor = VulkanExecutor(with_fp32_stages(self._graph, fp32_stages), self._gpu, precision)
            self._latest = (precision, fp32_stages), executor
        return self._latest[1]

    def _drop_executor(self) -> None:
        if latest := self._latest:
            self._latest = None
            latest[1].close()

    @cached_property
    def _clips(self) -> list[tuple[Features, Floats]]:
        with closing(ReferenceExecutor(self._naive)) as cpu, ThreadPoolExecutor() as pool:
            pieces = [cpu.whole(features) for features in self._takes.probe_clips(PROBE_FRAMES)]
            list(pool.map(lambda piece: cpu.run([piece]), pieces))  # each is too short for many cores
        return [(piece.features, piece.out) for piece in pieces]


def _stream_snr(executor: VulkanExecutor, features: Features) -> float:
    """Of the worst of three streams that are pushed together, against a whole decode."""
    graph, context, whole = executor.graph, executor.context, executor.run_clip(features)
    frames, outs, done = graph.frames(features), np.empty((3, *whole.shape), np.float32), 0
    states: list[State | None] = [None] * len(outs)
    for end in (frames - 8, frames):
        rows, part = end * graph.output.rate - context.lookahead, graph.part(features, 0, end)
        pieces = [
            Piece(part, end, done, out[done:rows], streamed=True, state=state)
            for out, state in zip(outs, states, strict=True)
        ]
        executor.run(pieces)
        states, done = [piece.next_state for piece in pieces], rows
    return min(audible_snr(whole[:done], out[:done]) for out in outs)


def _shortfall(precision: Precision, snr: float, needed: float) -> str:
    return f"{precision} reached {snr:.0f} dB on the probe, of {needed:.0f} needed"
