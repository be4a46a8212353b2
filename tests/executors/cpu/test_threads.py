"""Our threads, beside a host that has its own."""

import os
import subprocess
import sys
import threading
import time

import pytest

from vocoder import Vocoder
from vocoder.common import cores
from vocoder.executors.cpu import numpy_ops
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.graph.rules import fuse

HOST = """
import os, threading, numpy, vocoder
from threadpoolctl import threadpool_info, threadpool_limits

with threadpool_limits(2), vocoder.Vocoder.load("starter", device="cpu", threads=2) as model:
    mel = model.takes.example(300)  # first, since it may load SciPy and its own BLAS
    before = threadpool_info()
    thread = threading.Thread(target=lambda: [model.decode(mel) for _ in range(5)])
    thread.start()
    while thread.is_alive():
        assert threadpool_info() == before
        if not os.fork():
            os._exit(not numpy.isfinite(model.decode(mel[:, :20])).all())
        assert os.wait()[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_host_keeps_its_blas_threads_and_may_fork_during_a_decode():
    subprocess.run([sys.executable, "-c", HOST], check=True, timeout=120)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_model_uses_the_threads_it_is_given_and_ends_them(threads):
    before = set(threading.enumerate())
    with Vocoder.load("starter", device="cpu", threads=threads) as model:
        model.decode(model.takes.example(200))
        assert f"{threads} thread" in model.device
        assert len(set(threading.enumerate()) - before) <= threads
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
@pytest.mark.parametrize("on_callers_thread", [False, True])
def test_a_failed_task_reaches_the_caller_and_spoils_no_later_run(define, error, on_callers_thread):
    definition = define("vocos, same")
    executor = CpuExecutor(fuse(definition.graph)[0], 3)
    features, caller = definition.architecture.takes.example_features(3000), threading.current_thread()
    expected = executor.run_clip(features)

    def fail(*arguments):
        if (threading.current_thread() is caller) == on_callers_thread:
            raise error
        time.sleep(0.2)  # leaves the next task to the other side

    with pytest.MonkeyPatch.context() as patch, pytest.raises(error):
        patch.setattr(numpy_ops, "compute", fail)
        executor.run_clip(features)
    assert (executor.run_clip(features) == expected).all()


@pytest.mark.parametrize(
    ("files", "omp", "expected"),
    [
        ({}, "", 8),
        ({}, "3,2", 3),
        ({}, "0", 8),
        ({"cpu.max": "max 100000\n"}, "99", 8),
        ({"cpu.max": "150000 100000\n"}, "", 2),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, "", 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, "", 8),
    ],
)
def test_the_default_follows_affinity_quota_and_openmp(tmp_path, monkeypatch, files, omp, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    assert cores.usable_cores() == expected
