"""Measures the peak memory of each command on a minute and on an hour of audio.

python -m benchmarks.memory [--model MODEL]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from vocoder.architectures.families import read_architecture
from vocoder.architectures.seeded import SeededWeights
from vocoder.common.folders import MODELS
from vocoder.loading import catalog

DEMO = np.load(MODELS / "starter/demo.npy").astype(np.float32)
FRAMES_PER_MINUTE = 60 * 22050 // 256


def speech(frames: int) -> np.ndarray:
    return DEMO.take(np.arange(frames), axis=1, mode="wrap")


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
    parser.add_argument("--model", help="default: a narrow seeded HiFi-GAN, whose own memory hides least")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        memory(Path(scratch), arguments.model or narrow_model(Path(scratch)))
