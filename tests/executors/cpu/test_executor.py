import multiprocessing
from contextlib import ExitStack

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from vocoder.arrays import snr
from vocoder.definition import Definition
from vocoder.executors.cpu.blas import blas
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.graph.rules import fuse
from vocoder.mel.speech import speech_like_mel


def test_overlapping_models_leave_blas_as_they_found_it():
    def threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with threadpool_limits(2, "blas"), ExitStack() as second:
        with blas().single_threaded():
            second.enter_context(blas().single_threaded())
        assert 1 in threads()
        second.close()
        assert threads() == {2}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_decodes_without_its_parents_threads(define):
    definition = define("hifigan")
    executor, mel = CpuExecutor(definition.graph), speech_like_mel(definition.architecture.recipe, 9)
    expected = executor.run_clip(mel)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(executor.run_clip(mel), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("threads", [1, 3, 16])
@pytest.mark.parametrize("name", ["vocos-mel-24khz", "hifigan_v3"])
def test_any_number_of_threads_gives_the_same_clips(monkeypatch, name, threads):
    """At full size, since small layers are never divided."""
    definition = Definition.seeded(name)
    reference = CpuExecutor(definition.graph)
    monkeypatch.setattr(blas(), "threads", threads)
    executor = CpuExecutor(fuse(definition.graph)[0], spectral_convs=True)
    pieces = [executor.whole(speech_like_mel(definition.architecture.recipe, n)) for n in (3, 70, 21, 200)]
    executor.run(pieces[:1])
    executor.run(pieces[1:])
    for piece in pieces:
        assert snr(reference.run_clip(piece.features), piece.out) >= 90
