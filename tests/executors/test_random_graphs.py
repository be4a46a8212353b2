"""Seeded random graphs on both executors, against a float64 evaluation that shares no code with them."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import special

from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph import layers
from vocoder.graph.context import Piece
from vocoder.graph.node import Graph, GraphError, graph_input, token_input, vector_input
from vocoder.graph.ops import Conv
from vocoder.graph.rules import fuse
from vocoder.graph.stencil import Stencil

SIGNAL_RATE = 12
FUNCTIONS = {
    "tanh": np.tanh,
    "sin": np.sin,
    "clamp": lambda x: x.clip(-1, 1),
    "gelu": lambda x: x * special.ndtr(x),
    "silu": lambda x: x * special.expit(x),
}


@dataclass
class Both:
    """A node, and the function that computes its [channels, rows] from a clip's inputs."""

    node: object
    evaluate: object

    def then(self, node, function):
        return Both(node, lambda inputs: function(self.evaluate(inputs)))

    def combined(self, other, node, function):
        return Both(node, lambda inputs: function(self.evaluate(inputs), other.evaluate(inputs)))


def correlate(x, weight, stride=1, padding=0, dilation=1, mode="constant"):
    x = np.pad(x, ((0, 0), (padding, padding)), mode)
    span = (weight.shape[2] - 1) * dilation + 1
    starts = range(0, x.shape[1] - span + 1, stride)
    return np.stack(
        [np.einsum("oit,it->o", weight, x[:, at : at + span : dilation]) for at in starts], axis=1
    )


def scatter(frames, hop):
    """Adds up [count, channels, size] frames that start `hop` apart."""
    total = np.zeros((frames.shape[1], (len(frames) - 1) * hop + frames.shape[2]))
    for index, frame in enumerate(frames):
        total[:, index * hop : index * hop + frames.shape[2]] += frame
    return total


class Builder:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.inputs = {
            name: Both(node, lambda inputs, name=name: inputs[name].astype(float))
            for name, node in {
                "frames": graph_input(5),
                "speaker": vector_input(3, "speaker"),
                "signal": graph_input(2, "signal", rate=SIGNAL_RATE),
                "tokens": token_input(2),
            }.items()
        }

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def weight(self, *shape):
        return self.random.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)

    def build(self):
        x = self.add(self.conv(self.inputs["frames"]), self.lookup)
        steps = [
            self.conv,
            self.upsample,
            self.condition,
            self.add_signal,
            self.downsample,
            self.spectral_head,
        ]
        steps += [
            self.pick(self.activate, self.snake, self.residual, self.norm, self.depthwise) for _ in range(4)
        ]
        for index in self.random.permutation(len(steps)):
            x = steps[index](x)
        return self.conv(x, self.pick(1, 2, 3))

    def conv(self, x, channels=None):
        weight = self.weight(channels or self.pick(3, 8, 13), x.node.channels, self.pick(1, 3, 5))
        bias, dilation, edge = (
            self.weight(len(weight)),
            self.pick(1, 2),
            self.pick("zero", "reflect", "repeat"),
        )
        mode = {"zero": "constant", "reflect": "reflect", "repeat": "edge"}[edge]
        padding = weight.shape[2] // 2 * dilation
        node = layers.conv(x.node, weight, dilation, edge) + bias
        return x.then(node, lambda v: correlate(v, weight, 1, padding, dilation, mode) + bias[:, None])

    def upsample(self, x):
        stride = self.pick(2, 3)
        size = stride + self.pick(0, 1, 2, 3)
        weight, extend = self.weight(x.node.channels, self.pick(4, 9), size), (size - stride) % 2
        trim = (size - stride) // 2 + extend

        def evaluate(v):
            return scatter(np.einsum("it,iok->tok", v, weight), stride)[:, trim : trim + v.shape[1] * stride]

        return x.then(layers.conv_transposed(x.node, weight, stride, trim, extend), evaluate)

    def strided(self, x, stride, channels):
        padding, dilation = self.pick(0, 1, 3), self.pick(1, 1, 2) if stride % 2 else 1
        weight = self.weight(channels, x.node.channels, (stride - 1 + 2 * padding) // dilation + 1)
        node = layers.strided_conv(x.node, weight, stride, padding, dilation)
        return x.then(node, lambda v: correlate(v, weight, stride, padding, dilation))

    def downsample(self, x):
        return self.strided(x, next((n for n in (3, 2) if x.node.rate % n == 0), 1), 7)

    def lookup(self, like):
        table = self.weight(2, 9, like.channels)
        tokens = self.inputs["tokens"]
        return tokens.then(
            layers.lookup(tokens.node, table),
            lambda v: sum(map(lambda t, row: t[row.astype(int)].T, table, v)),
        )

    def add(self, x, make):
        other = make(x.node)
        return x.combined(other, x.node + other.node, np.add)

    def add_signal(self, x):
        signal = self.inputs["signal"]
        return self.add(x, lambda like: self.strided(signal, SIGNAL_RATE // like.rate, like.channels))

    def condition(self, x):
        weight, speaker = self.weight(self.pick(1, x.node.channels), 3), self.inputs["speaker"]
        vector = self.activate(speaker.then(layers.linear(speaker.node, weight), lambda v: weight @ v))
        first, second = self.pick((x, vector), (vector, x))
        kind, function = self.pick(("add", np.add), ("sub", np.subtract), ("mul", np.multiply))
        return first.combined(second, first.node.binary(kind, second.node), function)

    def activate(self, x):
        kind = self.pick("leaky", *FUNCTIONS)
        if kind == "leaky":
            return x.then(x.node.leaky(0.25), lambda v: np.where(v < 0, v / 4, v))
        return x.then(x.node.unary(kind), FUNCTIONS[kind])

    def snake(self, x):
        alpha, gain = self.weight(2, x.node.channels, 1)
        return x.then(
            layers.snake(x.node, alpha[:, 0], gain[:, 0]), lambda v: v + np.sin(alpha * v) ** 2 * gain
        )

    def residual(self, x):
        return self.add(x, lambda like: self.conv(self.snake(self.conv(self.activate(x))), like.channels))

    def norm(self, x):
        gain, bias = 1 + self.weight(2, x.node.channels, 1)
        node = layers.layer_norm(x.node, gain[:, 0], bias[:, 0], 0.1)
        return x.then(node, lambda v: (v - v.mean(0)) / np.sqrt(v.var(0) + 0.1) * gain + bias)

    def depthwise(self, x):
        weight, bias = self.weight(x.node.channels, 1, 3), self.weight(x.node.channels)
        full = weight * np.eye(len(weight))[:, :, None]
        node = layers.depthwise_conv(x.node, weight, 2) + bias
        return x.then(node, lambda v: correlate(v, full, 1, 2, 2) + bias[:, None])

    def spectral_head(self, x):
        real, imaginary, window = self.conv(x, 4), self.conv(x, 4), np.hamming(6).astype(np.float32)

        def evaluate(a, b):
            frames = np.fft.irfft((a + 1j * b).T, 6)[:, None] * window
            return (scatter(frames, 2) / scatter(np.broadcast_to(window**2, frames.shape), 2))[:, 2:-2]

        return real.combined(
            imaginary, layers.inverse_stft(real.node, imaginary.node, window, 2, 2), evaluate
        )

    def clip(self, frames):
        return {
            "frames": self.weight(5, frames, 1)[..., 0] * frames**0.5,
            "speaker": self.weight(3, 1),
            "signal": self.random.standard_normal((2, SIGNAL_RATE * frames), np.float32),
            "tokens": self.random.integers(9, size=(2, frames), dtype=np.int32),
        }


def assert_right_in_pushes(executor, clip, expected):
    """Three streams of different ages are pushed together."""
    graph, context, frames = executor.graph, executor.context, executor.graph.frames(clip)
    first = max(context.state_frames, context.min_frames, context.lookahead // graph.output.rate + 1)
    states, done = [None] * 3, [0] * 3
    for ends in [first, first + 1, first + 4] + np.cumsum([0, 1, 3, 2])[:, None] * [1, 2, 1]:
        pieces = []
        for end, state, start in zip(ends.clip(max=frames).tolist(), states, done, strict=True):
            out = np.empty(
                (end * graph.output.rate - context.lookahead - start, expected.shape[1]), np.float32
            )
            pieces.append(Piece(graph.part(clip, 0, end), end, start, out, streamed=True, state=state))
        assert not executor.run(pieces)
        states, done = [p.next_state for p in pieces], [p.start + len(p.out) for p in pieces]
        for piece, stop in zip(pieces, done, strict=True):
            assert not len(piece.out) or piece.next_state
            assert np.allclose(
                piece.out, expected[piece.start : stop], 0, 3e-5 * max(1, np.abs(expected).max())
            )


def assert_right_whole_cut_and_batched(executor, builder, output):
    context = executor.context
    clips = [builder.clip(context.min_frames + more) for more in (3 * context.margin + 20, 9, 4, 0)]

    def check(requests):
        assert not executor.run(requests)
        for request in requests:
            expected = output.evaluate(request.features).T
            assert request.out.shape == expected.shape
            assert np.abs(request.out - expected).max() < 3e-5 * max(1, np.abs(expected).max())

    for clip in clips:
        check([executor.whole(clip)])
    check(list(map(executor.whole, clips)))
    if executor.max_streams:
        assert_right_in_pushes(executor, clips[0], output.evaluate(clips[0]).T)
    executor.chunk_frames = context.margin + context.min_frames + 5
    check(list(map(executor.whole, clips)))


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("seed", range(30))
def test_on_the_cpu(seed, fused):
    output = (builder := Builder(seed)).build()
    graph = fuse(Graph(output.node))[0] if fused else Graph(output.node)
    with closing((CpuExecutor if fused else ReferenceExecutor)(graph)) as executor:
        assert_right_whole_cut_and_batched(executor, builder, output)


@pytest.mark.parametrize("seed", range(8))
def test_on_vulkan(seed, gpu, on_gpu):
    output = (builder := Builder(seed)).build()
    with on_gpu(fuse(Graph(output.node))[0] if seed % 4 else Graph(output.node), gpu) as executor:
        assert_right_whole_cut_and_batched(executor, builder, output)


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: x + graph_input(4, "signal", rate=2), "different numbers of rows"),
        (lambda x: x + layers.pad(x, 1, 1, "repeat"), "different numbers of rows"),
        (lambda x: x + graph_input(3, "other"), "different numbers of channels"),
        (lambda x: x + graph_input(4), "same name"),
        (lambda x: layers.strided_conv(x, ones(1, 4, 2), 2, 0), "stride of 2 does not divide"),
        (
            lambda x: layers.upsample(x, ones(12)).apply(Conv(ones(1, 4, 4), stencil=Stencil(down=2))),
            "strided_conv",
        ),
        (lambda x: layers.conv(x, ones(2, 3, 1)), "takes 3 channels, not 4"),
        (lambda x: x + token_input(4), "only lookups and noise"),
        (lambda x: layers.lookup(x, ones(4, 2, 2)), "only lookups and noise"),
        (lambda x: x + layers.conv(vector_input(4, "speaker"), ones(4, 4, 3)), "no neighbouring rows"),
        (lambda x: vector_input(4, "speaker").unary("sin"), "follow the frames"),
        (lambda x: layers.attention(x, x, layers.upsample(x, ones(12))), "do not fit"),
    ],
)
def test_a_graph_that_cannot_run_is_refused_when_it_is_built(build, message):
    with pytest.raises(GraphError, match=message):
        Graph(build(graph_input(4)))
