"""Times whole jobs on a seeded BigVGAN-v2: start-up, changing lengths, batches, streams and a corpus.

python -m benchmarks.workloads
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

from vocoder import Vocoder
from vocoder.architectures.families import read_architecture
from vocoder.architectures.seeded import SeededWeights
from vocoder.common.arrays import Floats
from vocoder.diagnostics.model_speed import time_stream
from vocoder.diagnostics.timing import measure, once
from vocoder.loading import catalog
from vocoder.mel.extract import speech_like_mel

NAME = "bigvgan_v2_24khz_100band_256x"
FRAMES_PER_SECOND = 24_000 / 256
# What upstream's inference_e2e.py does, without its CUDA kernel, which takes a minute to build.
UPSTREAM_LOAD = """
import json, numpy, soundfile, torch
from bigvgan import AttrDict, BigVGAN
device = "cuda" if torch.cuda.is_available() else "cpu"
model = BigVGAN(AttrDict(json.load(open("config.json")))).to(device)
model.load_state_dict(torch.load("bigvgan_generator.pt", map_location=device)["generator"])
model.remove_weight_norm()
"""
UPSTREAM_DECODE = """
with torch.inference_mode():
    audio = model.eval()(torch.tensor(numpy.load("clip.npy"), device=device)[None])
soundfile.write("upstream.wav", audio.reshape(-1).cpu().numpy(), 24000)
"""


def publish(folder: Path) -> None:
    """A checkpoint in the published form: a PyTorch file with weight norm."""
    config, weights = catalog.published()[NAME].config, SeededWeights()
    read_architecture(config, NAME).build(weights)
    tensors = {name: torch.from_numpy(value) for name, value in weights.made.items()}
    for name in [name for name in tensors if name.endswith(".weight")]:
        tensors[f"{name}_v"] = weight = tensors.pop(name)
        tensors[f"{name}_g"] = torch.linalg.vector_norm(weight, dim=(1, 2), keepdim=True)
    torch.save({"generator": tensors}, folder / "bigvgan_generator.pt")
    (folder / "config.json").write_text(json.dumps(config))


def process_seconds(folder: Path, *arguments: str) -> float:
    """With all caches in the folder, NVIDIA's own too, so that the first run really is the first."""
    caches = dict.fromkeys(("XDG_CACHE_HOME", "__GL_SHADER_DISK_CACHE_PATH"), str(folder))
    line = [sys.executable, *arguments]
    return once(
        partial(subprocess.run, line, cwd=folder, env=os.environ | caches, check=True, capture_output=True)
    )


def clips(mel: Floats, count: int, longest: float) -> list[Floats]:
    """From a tenth of `longest` seconds up to it."""
    seconds = np.random.default_rng(0).uniform(longest / 10, longest, count)
    return [mel[:, : round(length * FRAMES_PER_SECOND)] for length in seconds]


def run(folder: Path, files: int, longest: float) -> None:
    publish(folder)
    recipe = read_architecture(catalog.published()[NAME].config, NAME).recipe
    mel = speech_like_mel(recipe, round(20 * longest * FRAMES_PER_SECOND))
    np.save(folder / "clip.npy", mel[:, : round(longest * FRAMES_PER_SECOND)])
    decode = ("-m", "vocoder", "decode", "-m", ".", "--overwrite", "--layout", "bands-first")
    first, *later = (process_seconds(folder, *decode, "clip.npy") for _ in range(4))
    theirs = min(process_seconds(folder, "-c", UPSTREAM_LOAD + UPSTREAM_DECODE) for _ in range(2))
    print(
        f"Whole process, {longest:g} s of audio: first {first:.2f} s, later {np.median(later):.2f} s, "
        f"upstream {theirs:.2f} s"
    )

    def rate(mels: list[Floats], seconds: float) -> float:
        return sum(item.shape[1] for item in mels) / seconds

    with Vocoder.load(folder) as model:
        print(f"On {model.device} in {model.precision}. Rates are frames per second.")
        for minutes in (1, 60) if (gpu := model.engine.gpu) else ():
            seconds = once(
                partial(model.decode, speech_like_mel(recipe, round(minutes * 60 * FRAMES_PER_SECOND)))
            )
            print(f"  {minutes} min in {seconds:.2f} s, {gpu.device.peak_allocated >> 20} MiB on the GPU")
        long = rate([mel], measure(partial(model.decode, mel)).median)
        batch, corpus = clips(mel, min(256, files), longest), clips(mel, files, longest)
        single = rate(batch, once(lambda: [model.decode(item) for item in batch]))
        together = rate(batch, measure(partial(model.decode_batch, batch), least=2).median)
        print(f"  one long clip {long:,.0f}; {len(batch)} together {together:,.0f} ({together / long:.0%})")
        print(f"  the same clips one by one, each of a new length {single:,.0f}")
        print(time_stream(model, 16, seconds=0.5))

    (folder / "mels").mkdir()
    for index, item in enumerate(corpus):
        np.save(folder / f"mels/{index}.npy", item)
    command = rate(corpus, process_seconds(folder, *decode, "mels", "-o", "audio"))
    print(f"{files} files by command line, start-up included: {command:,.0f} ({command / together:.0%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--longest", type=float, default=10, help="seconds in a clip")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), options.files, options.longest)
