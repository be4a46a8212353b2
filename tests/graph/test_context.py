import numpy as np
import pytest

from vocoder.definition import Definition
from vocoder.errors import VocoderError
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.graph import layers
from vocoder.graph.context import Context, Piece
from vocoder.graph.node import Graph, graph_input
from vocoder.mel.speech import speech_like_mel


def test_a_frame_changes_nothing_beyond_the_declared_context(define, small_case):
    """NaN marks every sample that a frame reaches, however faintly."""
    definition = define(small_case)
    executor = CpuExecutor(definition.graph)
    context, hop = executor.context, definition.graph.output.rate
    frame = 2 * context.margin
    mel = speech_like_mel(definition.architecture.recipe, 2 * frame)
    mel[:, frame] = np.nan
    first, *_, last = np.flatnonzero(np.isnan(executor.run_clip(mel)))

    assert frame - context.after <= first // hop and last // hop <= frame + context.before
    # Nor is the look-ahead longer than it must be, except that overlap-add counts whole hops.
    slack = hop if small_case == "vocos, uneven overlap" else 0
    assert 0 <= first - (frame * hop - context.lookahead) <= slack


def test_bigvgan_v2_needs_38_frames_a_side():
    context = Context(Definition.seeded("bigvgan_v2_24khz_100band_256x").graph)
    assert (context.before, context.after) == (38, 38)


def test_a_layer_computes_only_the_rows_that_are_needed():
    first = layers.conv(graph_input(1), np.ones((1, 1, 7), np.float32))
    second = layers.conv(first, np.ones((1, 1, 3), np.float32), dilation=2)
    context = Context(Graph(second))
    piece = Piece(np.zeros((1, 100), np.float32), 40, np.empty((10, 1), np.float32))
    assert [context.rows(piece)[node] for node in (second, first)] == [range(40, 50), range(38, 52)]


def test_a_graph_that_spans_the_clip_is_refused_rather_than_cut():
    executor = CpuExecutor(Graph(layers.softmax(graph_input(2), "time")))
    executor.window_frames = 10
    with pytest.raises(VocoderError, match="whole"):
        executor.run_clip(np.zeros((2, 11), np.float32))
