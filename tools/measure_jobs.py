"""Measures the command line around the model: its ceiling on a corpus, and its memory on long inputs.

python tools/measure_jobs.py corpus [--rate 150000] [--files 2000]
python tools/measure_jobs.py memory [--model MODEL]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from vocoder import Vocoder
from vocoder.architectures.families import read_architecture
from vocoder.architectures.seeded import SeededWeights
from vocoder.commands.app import run
from vocoder.common.folders import MODELS
from vocoder.executors.cpu.executor import CpuExecutor
from vocoder.loading import catalog

DEMO = np.load(MODELS / "starter/demo.npy").astype(np.float32)
FRAMES_PER_MINUTE = 60 * 22050 // 256


def speech(frames: int) -> np.ndarray:
    return DEMO.take(np.arange(frames), axis=1, mode="wrap")


def corpus(folder: Path, rate: int, files: int) -> None:
    """Everything is real but the arithmetic, which becomes a sleep, as when the host waits for a GPU."""

    def sleep(self, pieces):
        until = time.perf_counter() + sum(piece.frames for piece in pieces) / rate
        for piece in pieces:
            piece.out.fill(0.1)
        time.sleep(max(0, until - time.perf_counter()))
        return []

    CpuExecutor.run_pieces = sleep
    mels = [speech(frames) for frames in np.random.default_rng(0).integers(100, 901, files)]
    (folder / "mels").mkdir()
    for index, mel in enumerate(mels):
        np.save(folder / f"mels/{index}.npy", mel)
    frames = sum(mel.shape[1] for mel in mels)
    with Vocoder.load("starter", device="cpu") as model:
        began = time.perf_counter()
        model.decode_batch(mels)
        print(f"decode_batch: {frames / (time.perf_counter() - began):,.0f} frames/s")
    for name in ("command line", "rerun"):
        began = time.perf_counter()
        with suppress(SystemExit):
            run(["decode", f"{folder}/mels", "-m", "starter", "--device", "cpu", "-o", f"{folder}/audio"])
        elapsed = time.perf_counter() - began
        print(f"{name}: {elapsed:.2f} s, {frames / elapsed:,.0f} frames/s")


def narrow_model(folder: Path) -> str:
    config = catalog.published()["hifigan_v3"].config | {"upsample_initial_channel": 16}
    weights = SeededWeights()
    read_architecture(config, "narrow").build(weights)
    save_file(weights.made, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def memory(folder: Path, model: str) -> None:
    """The model must take the demo's kind of mel."""
    for minutes in (1, 60):
        mel, audio = folder / f"{minutes}.npy", folder / f"{minutes}.wav"
        # Filled in parts, because a child's peak memory starts at its parent's.
        header = {"descr": "<f4", "fortran_order": True, "shape": (len(DEMO), minutes * FRAMES_PER_MINUTE)}
        with mel.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines([speech(FRAMES_PER_MINUTE).tobytes("F")] * minutes)
        for command, source in (("decode", mel), ("mel", audio), ("resynth", audio)):
            began = time.perf_counter()
            line = [sys.executable, "-m", "vocoder", command, source, "-m", model]
            _, status, usage = os.wait4(subprocess.Popen(line, stderr=subprocess.DEVNULL).pid, 0)
            assert status == 0
            elapsed = time.perf_counter() - began
            print(f"{command}, {minutes} min: {usage.ru_maxrss / 1024:.0f} MiB, {elapsed:.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["corpus", "memory"])
    parser.add_argument("--rate", type=int, default=150_000, help="the stand-in's frames a second")
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--model", help="default: a narrow seeded HiFi-GAN, whose own memory hides least")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "corpus":
            corpus(Path(scratch), arguments.rate, arguments.files)
        else:
            memory(Path(scratch), arguments.model or narrow_model(Path(scratch)))
