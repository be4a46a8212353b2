import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import soundfile

from vocoder import Vocoder
from vocoder.commands.app import run
from vocoder.common.arrays import snr
from vocoder.common.folders import MODELS

ROOT = Path(__file__).parents[2]


@dataclass
class Result:
    status: int
    out: bytes
    err: str


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VOCODER_DEVICE", "cpu")
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


@pytest.fixture
def cli(capsysbinary):
    """Runs a command line in this process. A string is split at spaces, and a Path is not."""

    def call(*parts, status=0):
        arguments = [word for part in parts for word in (part.split() if type(part) is str else [str(part)])]
        with pytest.raises(SystemExit) as ended:
            run(arguments)
        out, err = capsysbinary.readouterr()
        assert ended.value.code == status, err.decode()
        return Result(status, out, err.decode())

    return call


@pytest.fixture
def spawn():
    """Starts `python -m MODULE ...` on pipes, and kills it when the test ends."""
    with ExitStack() as stack:

        def start(*arguments, module="vocoder", **popen):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            line = [sys.executable, "-m", module, *map(str, arguments)]
            process = stack.enter_context(subprocess.Popen(line, **pipes | popen))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture(scope="session")
def tiny(seeded):
    """A quick model with the starter's recipe."""
    return seeded("hifigan_v3", upsample_initial_channel=16)


@pytest.fixture(scope="session")
def model(tiny):
    with Vocoder.load(tiny, device="cpu") as loaded:
        yield loaded


@pytest.fixture(scope="session")
def speech():
    """Makes [80, frames] of the demo mel, repeated as needed."""
    demo = np.load(MODELS / "starter/demo.npy").astype(np.float32)
    return lambda frames, start=50: demo.take(np.arange(start, start + frames), axis=1, mode="wrap")


@pytest.fixture
def save(speech):
    """Saves and returns a mel."""

    def write(path, frames=40, start=50):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        np.save(path, mel := speech(frames, start))
        return mel

    return write


@pytest.fixture(scope="session")
def assert_decodes(model):
    """Checks that a file holds the tiny model's audio for a mel, to within the rounding of 16 bits."""

    def check(path, mel):
        samples, rate = soundfile.read(path, dtype="float32")
        expected = model.decode(mel, layout="bands-first", mel_scale="as-is")
        assert (rate, samples.shape) == (22050, expected.shape)
        assert np.abs(samples - expected).max() < 0.6 / 32768
        assert snr(expected, samples) > 55  # so it is not silence

    return check


@pytest.fixture
def never_loads(monkeypatch):
    monkeypatch.setattr(Vocoder, "start", lambda *arguments: pytest.fail("the model was loaded"))


@pytest.fixture
def page_data():
    """Reads what the page in a folder shows."""
    pattern = re.compile(r'type="application/json">(.*?)</script>')
    return lambda folder: json.loads(pattern.search(Path(folder, "index.html").read_text("utf-8"))[1])


@pytest.fixture
def files():
    """Lists every file below a folder, hidden ones too."""
    return lambda top=".": sorted(p.relative_to(top).as_posix() for p in Path(top).rglob("*") if p.is_file())
