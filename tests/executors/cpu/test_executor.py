import multiprocessing
from contextlib import ExitStack

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from vocoder.executors.cpu.blas import blas
from vocoder.executors.cpu.executor import CpuExecutor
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
