"""Proves that a graph computes what someone else's code does, before it takes that code's place."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from vocoder.common.arrays import Array, Floats, is_float, snr
from vocoder.errors import VocoderError
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph.node import Features, Graph
from vocoder.graph.ops import Noise
from vocoder.inputs.kind import InputKind

PROOF_FRAMES = 13
PROOF_SNR = 70.0  # dB, with both sides in fp32


class Result(NamedTuple):
    audio: Array  # [clips, ..., samples]
    layers: Mapping[str, Array]  # each layer's [clips, ...] by name, in the order in which they ran


# From each input's [clips, channels, rows], and the [clips, rows] that each noise layer is to draw.
Original = Callable[[dict[str, Array], list[Floats]], Result]


def prove(name: str, graph: Graph, takes: InputKind, original: Original) -> None:
    """Raises unless the two agree, on a usual clip and on a wild one that would set off any clamp."""
    usual = takes.example_features(PROOF_FRAMES)
    random = np.random.default_rng(0)
    wild = {
        key: x + 3 * random.standard_normal(x.shape, np.float32) if is_float(x.dtype) else x
        for key, x in usual.items()
    }
    clips = [usual, wild]
    theirs = original({key: np.stack([clip[key] for clip in clips]) for key in usual}, _noise(graph, clips))
    with closing(ReferenceExecutor(graph)) as cpu:
        pieces = [cpu.whole(clip) for clip in clips]
        cpu.run(pieces)
        for index, piece in enumerate(pieces):
            expected, audio = theirs.audio[index].reshape(-1), piece.out.T.reshape(-1)
            if len(expected) != len(audio):
                found = (
                    f"It makes {len(expected)} samples of {piece.frames} frames, where we make {len(audio)}"
                )
            elif (reached := _varying_snr(expected, audio)) < PROOF_SNR:
                found = f"Its audio agrees with ours to {reached:.0f} dB, of {PROOF_SNR:.0f} needed"
            else:
                continue
            where = _first_difference(cpu, clips[index], {key: x[index] for key, x in theirs.layers.items()})
            raise VocoderError(
                f"{name}: its code differs from the architecture that its layers belong to. {found}, and "
                f"{where}. Keep using the original."
            )


def _noise(graph: Graph, clips: Sequence[Features]) -> list[Floats]:
    drawn = {}
    for node in graph.nodes:
        if isinstance(node.op, Noise):
            with closing(ReferenceExecutor(Graph(node))) as cpu:
                drawn[node.op.stream] = np.stack([cpu.run_clip(clip)[:, 0] for clip in clips])
    return [drawn[stream] for stream in sorted(drawn)]


def _varying_snr(expected: Array, audio: Array) -> float:
    """An offset counts as an error but not as signal, or a nearly silent decoder would pass on its bias."""
    return snr(expected - expected.mean(), audio - expected.mean())


def _first_difference(cpu: ReferenceExecutor, features: Features, layers: Mapping[str, Array]) -> str:
    """A layer's name stays on the nodes that follow it, so any one of them may hold its output."""
    best: dict[str, float] = {}
    for node, rows in cpu.trace(cpu.whole(features)):
        if (expected := layers.get(node.name)) is not None:
            scores = [snr(expected, ours) for ours in (rows, rows.T) if ours.shape == expected.shape]
            best[node.name] = max([best.get(node.name, 0), *scores])
    last = "its input"
    for layer in filter(best.__contains__, layers):
        if best[layer] < PROOF_SNR:
            return f"they part between {last} and the output of `{layer}`"
        last = f"`{layer}`"
    return f"they part after {last}"
