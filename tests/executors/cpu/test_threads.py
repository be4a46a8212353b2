import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits
from vocoder.executors.cpu.kernel import Kernel
from vocoder.executors.cpu.schedule import Work, level_steps

from vocoder.executors.cpu.threads import blas


@threadpool_limits.wrap(limits=2, user_api="blas")
def test_blas_gets_its_threads_back_whichever_model_ends_last():
    before, began, may_end = threadpool_info(), threading.Event(), threading.Event()

    def second_model():
        with blas().single_threaded():
            began.set()
            may_end.wait()

    with ThreadPoolExecutor(1) as pool:
        with blas().single_threaded():
            pool.submit(second_model)
            began.wait()
            assert threadpool_info() != before
        may_end.set()
    assert threadpool_info() == before


def test_an_interrupt_leaves_no_blocks_for_the_other_threads():
    runs = []

    def run(inputs, rows, out):
        runs.append(rows)
        raise KeyboardInterrupt

    work = Work(Kernel(run, 100, cost=1e6), [], range(10_000), np.empty((10_000, 1), np.float32))
    [[mine, theirs]] = level_steps([[work]], threads=2)
    with pytest.raises(KeyboardInterrupt):
        mine()
    theirs()
    assert len(runs) == 1
