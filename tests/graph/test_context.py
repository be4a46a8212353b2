import numpy as np
import pytest

from vocoder.common.arrays import snr
from vocoder.errors import VocoderError
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph import layers
from vocoder.graph.context import Context, Piece
from vocoder.graph.node import Graph, graph_input
from vocoder.graph.rules import fuse
from vocoder.inputs.mels import Mels
from vocoder.loading.definition import ModelSource


def test_a_frame_changes_nothing_beyond_the_declared_context(define, streaming_model):
    """NaN marks every sample that a frame reaches, however faintly."""
    definition = define(streaming_model)
    executor = ReferenceExecutor(definition.graph)
    context, hop = executor.context, definition.graph.output.rate
    unused_lookahead = []
    for frame in range(2 * context.margin, 2 * context.margin + context.period):  # each place in a segment
        features = with_nan(definition, frame)
        first, *_, last = np.flatnonzero(np.isnan(executor.run_clip(features)[:, 0]))
        assert frame - context.after <= first // hop and last // hop <= frame + context.before
        unused_lookahead.append(first - (frame * hop - context.lookahead))

    # Nor is the look-ahead longer than it must be, except that overlap-add counts whole hops.
    assert 0 <= min(unused_lookahead) <= (hop if streaming_model == "vocos, uneven overlap" else 0)


def with_nan(definition, frame):
    """A clip with NaN in that frame, or with a token there whose entry is made NaN."""
    takes = definition.architecture.takes
    features = takes.example_features(2 * frame)
    if isinstance(takes, Mels):
        features["mel"][:, frame] = np.nan
    else:
        tokens = definition.graph.inputs["tokens"]
        for lookup in (node for node in definition.graph.nodes if node.inputs == (tokens,)):
            lookup.op.table[0, 0] = np.nan
        features["tokens"][0] = 1
        features["tokens"][0, frame] = 0
    return features


def test_bigvgan_v2_needs_38_frames_a_side():
    context = Context(ModelSource("bigvgan_v2_24khz_100band_256x").seeded().graph)
    assert (context.before, context.after) == (38, 38)


def test_a_layer_computes_only_the_rows_that_are_needed():
    first = layers.conv(graph_input(1), np.ones((1, 1, 7), np.float32))
    second = layers.conv(first, np.ones((1, 1, 3), np.float32), dilation=2)
    context = Context(Graph(second))
    piece = Piece({"frames": np.zeros((1, 100), np.float32)}, 100, 40, np.empty((10, 1), np.float32))
    assert [context.rows(piece)[node] for node in (second, first)] == [range(40, 50), range(38, 52)]


def test_a_graph_that_spans_the_clip_is_refused_rather_than_cut():
    executor = ReferenceExecutor(Graph(layers.softmax(graph_input(2), "time")))
    executor.chunk_frames = 10
    with pytest.raises(VocoderError, match="whole"):
        executor.run_clip(np.zeros((2, 11), np.float32))


def test_a_graph_that_spans_the_clip_gives_no_part_of_it():
    executor = ReferenceExecutor(Graph(layers.softmax(graph_input(2), "time")))
    with pytest.raises(VocoderError, match="a part"):
        executor.run([Piece({"frames": np.zeros((2, 11), np.float32)}, 11, 0, np.empty((5, 2), np.float32))])


def test_only_naive_attention_limits_the_length():
    x, clip = graph_input(2), np.ones((2, layers.MAX_KEYS + 1), np.float32)
    naive = Graph(layers.attention(x, x, x))
    with pytest.raises(VocoderError, match=f"without fusion it takes {layers.MAX_KEYS} frames"):
        ReferenceExecutor(naive).run_clip(clip)
    assert snr(clip.T, CpuExecutor(fuse(naive)[0]).run_clip(clip)) > 100


@pytest.mark.parametrize(("rate", "period"), [(1, 12), (8, 3), (24, 1)])
def test_pieces_begin_on_a_boundary_of_the_attention_segments(rate, period):
    x = layers.conv_transposed(graph_input(1), np.ones((1, 1, rate), np.float32), rate, trim=0)
    context = Context(Graph(layers.attention(x, x, x, segment=12)))
    whole = Piece(
        {"frames": np.arange(200, dtype=np.float32)[None]}, 200, 0, np.empty((200 * rate, 1), np.float32)
    )
    pieces = list(context.cut(whole, context.margin + 7))
    assert context.period == period and len(pieces) > 20
    assert all(
        piece.features["frames"][0, 0] % period == 0 and piece.frames <= context.margin + 7
        for piece in pieces
    )
