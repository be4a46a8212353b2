"""Times what comes before decoding, on the CPU and beside upstream: making a mel, and loading a checkpoint.

python -m benchmarks.preparation
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import torch
from bigvgan import AttrDict
from bigvgan.meldataset import get_mel_spectrogram

from benchmarks.workloads import NAME, UPSTREAM_LOAD, process_seconds, publish
from vocoder import Vocoder
from vocoder.diagnostics.timing import measure
from vocoder.loading import catalog

RATE = 24_000
# Run in a process of its own, imports included. Linux alone has /proc, and ru_maxrss would be the parent's.
TIMED = """
import pathlib, time
start = time.perf_counter()
{}
peak = pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
print(f"{{time.perf_counter() - start:.2f}} s, {{int(peak) * 1024 / 1e6:.0f}} MB at its peak")
"""
OUR_LOAD = "from vocoder import Vocoder; Vocoder.load('.', device='cpu')"


def run(folder: Path) -> None:
    publish(folder)
    print(f"The checkpoint has {(folder / 'bigvgan_generator.pt').stat().st_size / 1e6:.0f} MB")
    for side, code in (("vocoder", OUR_LOAD), ("upstream", UPSTREAM_LOAD)):
        printed = subprocess.check_output([sys.executable, "-c", TIMED.format(code)], cwd=folder, text=True)
        print(f"  {side} loads it in {printed.splitlines()[-1]}")

    config = AttrDict(catalog.published()[NAME].config)
    with Vocoder.load(folder, device="cpu") as model:
        for seconds in (1, 10, 600):
            samples = np.random.default_rng(0).uniform(-0.5, 0.5, seconds * RATE).astype(np.float32)
            ours = measure(partial(model.mel, samples, RATE)).median
            theirs = measure(partial(get_mel_spectrogram, torch.from_numpy(samples)[None], config)).median
            soundfile.write(folder / f"{seconds}.wav", samples, RATE)
            command = process_seconds(folder, "-m", "vocoder", "mel", f"{seconds}.wav", "-m", ".")
            print(
                f"Mel of {seconds} s: {1e3 * ours:.2f} ms, upstream {1e3 * theirs:.2f} ms, "
                f"a whole `vocoder mel` process {command:.2f} s"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch))
