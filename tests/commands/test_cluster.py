"""A real Dask scheduler and workers, each a process on loopback."""

import json
import os
import socket
import time
from pathlib import Path
from subprocess import DEVNULL

import numpy as np
import pytest
import soundfile

distributed = pytest.importorskip("distributed")


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("gave up waiting")


@pytest.fixture
def cluster(spawn, tmp_path_factory):
    """The scheduler's address, its process and two workers, all in another working folder."""
    home = tmp_path_factory.mktemp("cluster")
    contact = home / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    shared += ["--scheduler-file", contact]
    quiet = {"module": "dask", "cwd": home, "stderr": DEVNULL}
    scheduler = spawn("scheduler", "--port", 0, *shared, **quiet)
    workers = [spawn("worker", "--no-nanny", "--nthreads", 1, *shared, **quiet) for _ in range(2)]
    wait_until(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
    address = json.loads(contact.read_text())["address"]
    with distributed.Client(address) as client:
        client.wait_for_workers(2, timeout=60)
    return address, scheduler, workers


def test_a_job_survives_a_killed_worker(cli, spawn, cluster, tiny, save, speech, files):
    address, _, workers = cluster
    for index in range(48):
        save(f"in/{index % 3}/{index}.npy", 500 + 9 * index, index)
    Path("in/bad.npy").touch()
    np.save("in/odd.npy", np.where(np.arange(80)[:, None] < 70, speech(40), -20))
    relative = os.path.relpath(tiny)
    # The client's device is of no account: each worker goes by its own environment.
    elsewhere = os.environ | {"VOCODER_DEVICE": "vulkan:99"}
    job = spawn("decode", "in", "-m", relative, "-o", "far", "--scheduler", address, env=elsewhere)
    lines = []
    while sum("on cpu (" in line for line in lines) < 2:  # both have finished a bundle
        lines.append(job.stderr.readline().decode())
        assert lines[-1], lines
    workers[0].kill()
    assert len(list(Path("far").rglob("*.wav"))) < 49
    message = "".join(lines) + job.stderr.read().decode()
    assert job.wait(60) == 1
    assert message.count("error: ") == message.count("bad.npy: the file is empty") == 1
    assert "odd.npy: this may not be the kind of mel" in message
    assert "Traceback" not in message

    cli("decode in -o near -m", tiny, status=1)
    assert [name for name in files("far") if name.endswith(".wav")] == files("near")
    assert len(files("near")) == 49
    for name in files("near"):
        assert Path("far", name).read_bytes() == Path("near", name).read_bytes()


def test_other_jobs_and_failures(cli, spawn, cluster, tiny, save, monkeypatch):
    address, scheduler, workers = cluster
    save("a.npy")
    cli("decode a.npy -m", tiny)
    cli("mel a.wav -m starter --scheduler", address)
    cli("resynth a.wav --scheduler", address, "-m", tiny)
    assert np.load("a.mel.npz")["mel"].shape == (80, 40)
    assert soundfile.info("a.resynth.wav").frames == 40 * 256

    for outcome in ("written", "already done"):
        line = "mel a.wav -m starter --format npy -o plain/ --json --scheduler"
        [entry] = json.loads(cli(line, address).out)["files"]
        assert (entry["input"], entry["outcome"]) == ("a.wav", outcome)

    message = cli("decode a.npy -o b.wav --precision fp16 --scheduler", address, "-m", tiny, status=1).err
    assert message.startswith("error: Worker tcp://127.0.0.1:")
    assert "fp16 needs a GPU" in message

    monkeypatch.setattr("vocoder.jobs.cluster.__version__", "99")
    message = cli("mel a.wav -m starter --scheduler", address, status=1).err
    assert message.count("tcp://127.0.0.1:") == 3
    assert "vocoder 99 is not installed there" in message

    for worker in workers:
        worker.kill()
    with distributed.Client(address) as client:
        wait_until(lambda: not client.nthreads())
    job = spawn("decode", "a.npy", "-o", "b.wav", "-m", tiny, "--scheduler", address)
    assert b"no workers yet" in job.stderr.readline()
    scheduler.kill()
    assert (
        job.stderr.read().decode()
        == f"error: {address}: the scheduler was lost. Run the job again to resume.\n"
    )
    assert job.wait(60) == 1


def test_no_scheduler(cli, save, monkeypatch):
    monkeypatch.setattr("vocoder.jobs.cluster.CONNECT_SECONDS", 0.2)
    save("a.npy")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for scheme in ("tcp", "typo"):
            address = f"{scheme}://127.0.0.1:{unused.getsockname()[1]}"
            message = cli("decode a.npy -m starter --scheduler", address, status=1).err
            assert message.startswith(f"error: {address}: no Dask scheduler answers there")
