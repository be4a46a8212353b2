"""What Mimi and Qwen3-TTS's decoder need beyond the tests of every family."""

from contextlib import closing

import numpy as np
import pytest

from vocoder import VocoderError
from vocoder.architectures.families import read_architecture
from vocoder.architectures.seeded import SeededWeights
from vocoder.architectures.weights import Weights
from vocoder.common.arrays import snr
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.graph.rules import fuse
from vocoder.loading import catalog

QWEN = "qwen3-tts-tokenizer-12hz"


@pytest.mark.parametrize("name", ["mimi, small", "mimi, odd", "qwen"])
def test_they_never_look_ahead_and_can_be_cut_anywhere(define, name):
    definition = define(name)
    features = definition.architecture.takes.example_features(90)
    with closing(CpuExecutor(fuse(definition.graph)[0])) as executor:
        context, whole = executor.context, executor.run_clip(features)
        assert (context.after, context.lookahead, context.period) == (0, 0, 1)
        executor.chunk_frames = context.margin + 7
        assert executor.chunk_frames < 90 and snr(whole, executor.run_clip(features)) >= 90


def test_a_gpu_with_room_for_only_the_context_still_makes_several_frames_at_once(
    define, gpu, on_gpu, monkeypatch
):
    monkeypatch.setattr("vocoder.executors.vulkan.executor.MAX_ARENA_BYTES", 1)
    with on_gpu(fuse(define("mimi, small").graph)[0], gpu) as executor:
        assert executor.chunk_frames > executor.context.margin + 1


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("mimi", "use_causal_conv", False),
        ("mimi", "pad_mode", "reflect"),
        ("mimi", "trim_right_ratio", 0.5),
        ("mimi", "upsample_groups", 1),
        ("mimi", "frame_rate", 25),
        ("mimi", "hidden_act", "gelu_new"),
        ("mimi", "sliding_window", None),
        ("mimi", "num_key_value_heads", 3),
        ("mimi", "rope_scaling", {"type": "linear", "factor": 2}),
        ("mimi", "rope_parameters", {"rope_type": "yarn"}),
        (QWEN, "decode_upsample_rate", 2000),
        (QWEN, "decoder_config.sliding_window", 513),
    ],
)
def test_a_setting_that_we_do_not_compute_is_refused(name, key, value):
    with pytest.raises(VocoderError, match="rope_type" if key == "rope_parameters" else key.split(".")[-1]):
        read_architecture(catalog.find(name).config, name, {key: value})


def test_a_tensor_under_two_of_its_names_is_refused(define):
    architecture, seeded = define("mimi, small").architecture, SeededWeights()
    architecture.build(seeded)
    tensors = seeded.made | {"decoder.model.0.conv.conv.bias": np.zeros(24, np.float32)}
    with pytest.raises(VocoderError, match="is there twice"):
        architecture.build(Weights(tensors, "both"))
