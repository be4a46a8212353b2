import pytest

from vocoder.common.arrays import snr
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.executors.reference.executor import ReferenceExecutor
from vocoder.graph.rules import fuse
from vocoder.loading.definition import ModelSource
from vocoder.mel.extract import speech_like_mel


@pytest.mark.parametrize("threads", [1, 3, 16])
@pytest.mark.parametrize("name", ["vocos-mel-24khz", "hifigan_v3"])
def test_any_number_of_threads_gives_the_same_clips(name, threads):
    """At full size, since small layers are never divided."""
    definition = ModelSource(name).seeded()
    reference = ReferenceExecutor(definition.graph)
    executor = CpuExecutor(fuse(definition.graph)[0], threads)
    pieces = [executor.whole(speech_like_mel(definition.architecture.recipe, n)) for n in (3, 70, 21, 200)]
    executor.run(pieces[:1])
    executor.run(pieces[1:])
    for piece in pieces:
        assert snr(reference.run_clip(piece.features), piece.out) >= 90


def test_a_full_size_whole_clip_model_gives_a_batch_the_audio_of_its_clips():
    definition = ModelSource("wavtokenizer-small-75token").seeded()
    executor = CpuExecutor(fuse(definition.graph)[0])
    batch = [
        executor.whole(definition.architecture.takes.example_features(frames)) for frames in (40, 75, 130)
    ]
    executor.run(batch)
    assert all(snr(executor.run_clip(piece.features), piece.out) >= 90 for piece in batch)
