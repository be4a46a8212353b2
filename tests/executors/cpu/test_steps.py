import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from vocoder.executors.cpu.threads import run_steps


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_a_step_ends_before_the_next_begins(threads):
    sizes, done = [3, 1, 0, 20, 2, 9], []

    def call(step):
        time.sleep(0.001)
        done.append(step)

    with ThreadPoolExecutor(threads) as pool:
        run_steps([[partial(call, step)] * size for step, size in enumerate(sizes)], pool)
    assert done == [step for step, size in enumerate(sizes) for _ in range(size)]


@pytest.mark.parametrize("place", range(4))
def test_an_error_in_any_task_reaches_the_caller_and_ends_the_run(place):
    def fail():
        raise MemoryError

    step, later = [partial(time.sleep, 0.01)] * 3, []
    step.insert(place, fail)
    with ThreadPoolExecutor(4) as pool, pytest.raises(MemoryError):
        run_steps([step, [partial(later.append, 1)]], pool)
    assert not later
