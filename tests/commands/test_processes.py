"""Pipes, signals and terminals, which need a real process."""

import io
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile

from vocoder.common.arrays import snr

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


def frames(mel):
    return mel.T.astype("<f4").tobytes()


def test_samples_come_out_while_stdin_is_open(spawn, tiny, model, speech):
    mel = speech(60)
    process = spawn("decode", "-", "-m", tiny, "--raw", "--subtype", "float")
    cut = 40 * 320 + 7  # in the middle of a value
    process.stdin.write(frames(mel)[:cut])
    process.stdin.flush()
    early = process.stdout.read(4 * (40 * 256 - model.stream().lookahead))
    process.stdin.write(frames(mel)[cut:])
    process.stdin.close()
    assert snr(model.decode(mel), np.frombuffer(early + process.stdout.read(), "<f4")) > 90
    assert process.wait(30) == 0


def test_a_short_look_ahead_lets_samples_out_sooner(spawn, cli, tiny, speech, save):
    process = spawn("decode", "-", "-m", tiny, "--raw", "--lookahead-ms", 10)
    process.stdin.write(frames(speech(5)))
    process.stdin.flush()
    assert len(process.stdout.read(2 * (5 * 256 - 220))) == 2 * (5 * 256 - 220)
    process.stdin.close()
    assert len(process.stdout.read()) == 2 * 220 and process.wait(30) == 0
    save("a.npy", 5)
    assert "live input" in cli("decode a.npy --lookahead-ms 10 -m", tiny, status=2).err


def test_wav_on_stdout_is_resampled(spawn, tiny, speech):
    out, _ = spawn("decode", "-", "-m", tiny, "--sample-rate", 44100).communicate(frames(speech(30)), 30)
    samples, rate = soundfile.read(io.BytesIO(out))
    assert (rate, len(samples)) == (44100, 30 * 512)


@pytest.fixture
def stdin(monkeypatch, tmp_path_factory):
    path = tmp_path_factory.mktemp("stdin") / "bytes"
    path.touch()
    with path.open() as file:
        monkeypatch.setattr("sys.stdin", file)
        yield path.write_bytes


def test_stdin_to_a_file(cli, tiny, stdin, speech, assert_decodes):
    stdin(frames(mel := speech(4100)))
    cli("decode - -o a.wav -m", tiny)
    assert_decodes("a.wav", mel)
    assert "this file exists" in cli("decode - -o a.wav -m", tiny, status=1).err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (np.full(80 * 3 + 20, -5, "<f4").tobytes(), "it ends 80 bytes into frame 3"),
        (b"\x93NUMPY" + bytes(634), "this is a NumPy or PyTorch file"),
        (np.full(80, np.nan, "<f4").tobytes(), "frame 0 holds NaN"),
    ],
    ids=["empty", "cut", "npy", "nan"],
)
def test_bad_stdin(cli, tiny, stdin, files, content, message):
    stdin(content)
    assert f"error: stdin: {message}" in cli("decode - -o a.wav -m", tiny, status=1).err
    assert files() == []


@pytest.mark.parametrize("length", [80, 150, 5000])
def test_scrambled_frames_on_stdin_are_refused(cli, tiny, stdin, speech, files, length):
    stdin(frames(speech(length).T))
    assert "these frames are scrambled" in cli("decode - -o a.wav -m", tiny, status=1).err
    assert files() == []


@posix
def test_a_pipe_is_not_mistaken_for_a_damaged_file(spawn):
    _, message = spawn("decode", "/dev/stdin", "-m", "starter", "-o", "a.wav").communicate(b"\x93NUMPY", 30)
    assert message.startswith(b"error: /dev/stdin: this is a pipe")


@posix
def test_a_closed_pipe_ends_quietly(cpu, spawn, tiny, save):
    save("a.npy", 9000)
    process = spawn("decode", "a.npy", "-m", tiny, "-o", "-")
    assert process.stdout.read(4) == b"RIFF"
    process.stdout.close()
    assert process.stderr.read().decode() == f"{tiny.name} on {cpu} in fp32, from {tiny}/model.safetensors\n"
    assert process.wait(30) == 1


@posix
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_old_file_and_nothing_else(spawn, tiny, speech, files, stop):
    Path("a.wav").write_bytes(b"old")
    process = spawn("decode", "-", "-m", tiny, "-o", "a.wav", "--overwrite")
    process.stdin.write(frames(speech(100)))
    process.stdin.flush()
    while len(files()) < 2 and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(stop)
    assert process.wait(30) == 128 + stop
    assert b"Traceback" not in process.stderr.read()
    assert (files(), Path("a.wav").read_bytes()) == (["a.wav"], b"old")


@posix
def test_a_signal_ends_a_stalled_pipe(spawn, tiny, save):
    save("a.npy", 1000)
    process = spawn("decode", "a.npy", "-m", tiny, "-o", "-")
    process.stdout.read(100)
    process.terminate()
    assert process.wait(30) == 143


@posix
def test_a_terminal_gets_a_progress_bar_and_literal_names(spawn, tiny, save, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    save("a.npy")
    Path("[bold]b.npy").touch()
    ours, theirs = os.openpty()
    process = spawn("decode", ".", "-m", tiny, stderr=theirs)
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", 0) as terminal, suppress(OSError):  # Linux ends a terminal with EIO
        while part := terminal.read(4096):
            shown += part
    assert process.wait(30) == 1
    assert b"100%" in shown and b"2/2 files" in shown
    assert b"error: [bold]b.npy: the file is empty" in shown
