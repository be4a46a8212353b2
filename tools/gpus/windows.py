"""Runs on Windows or under wine: the command line, where Windows behaves unlike other systems."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from subprocess import DEVNULL, PIPE

from vocoder.common.folders import MODELS

VOCODER = [sys.executable, "-m", "vocoder"]


def run(line: str, stdout: int = PIPE, status: int = 0) -> subprocess.CompletedProcess[bytes]:
    done = subprocess.run([*VOCODER, *line.split()], stdin=DEVNULL, stdout=stdout, stderr=PIPE)
    assert done.returncode == status, f"{line}: {done.stderr!r}"
    return done


def the_demo_is_written() -> None:
    run("demo")
    assert Path("demo.wav").read_bytes().startswith(b"RIFF")


def a_name_outside_the_code_page_is_printed() -> None:
    shutil.copytree(MODELS / "starter", "声码器")
    assert b"\\u58f0" in run("compare --device cpu -m 声码器").stdout


def nul_is_no_terminal() -> None:
    run("demo -o -", stdout=DEVNULL)


def a_closed_pipe_ends_quietly() -> None:
    line = [*VOCODER, "decode", str(MODELS / "starter/demo.npy"), "-m", "starter", "-o", "-"]
    with subprocess.Popen(line, stdin=DEVNULL, stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout and process.stderr and process.stdout.read(4) == b"RIFF"
        process.stdout.close()
        messages = process.stderr.read()
    assert process.returncode == 1 and not re.search(b"error:|Traceback|Exception", messages), messages


def a_file_that_is_held_open_is_named_as_such() -> None:
    with Path("held.wav").open("wb"):
        message = run("demo -o held.wav --overwrite", status=1).stderr
    assert b"another program has it open" in message, message


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        for check in (
            the_demo_is_written,
            a_name_outside_the_code_page_is_printed,
            nul_is_no_terminal,
            a_closed_pipe_ends_quietly,
            a_file_that_is_held_open_is_named_as_such,
        ):
            check()
            print(f"ok: {check.__name__.replace('_', ' ')}", flush=True)
        os.chdir("..")
