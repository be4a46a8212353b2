"""Resynthesise recordings with the `bigvgan` package and print STOI and wide-band PESQ."""

import argparse
import contextlib
import json
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
from bigvgan.bigvgan import BigVGAN
from bigvgan.env import AttrDict
from pesq import pesq
from pystoi import stoi
from safetensors.torch import load_file
from spectra import SAMPLE_RATE, clip_mel

PESQ_RATE = 16000


def load_model(folder: Path) -> BigVGAN:
    model = BigVGAN(AttrDict(json.loads((folder / "config.json").read_text())))
    with contextlib.redirect_stdout(sys.stderr):
        model.remove_weight_norm()
    model.load_state_dict(load_file(folder / "model.safetensors"), strict=True)
    return model.eval()


def read_clip(path: Path) -> np.ndarray:
    audio, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(audio.mean(axis=1), rate, SAMPLE_RATE)


@torch.inference_mode()
def resynthesise(model: BigVGAN, clip: np.ndarray) -> np.ndarray:
    return model(clip_mel(torch.from_numpy(clip))[None])[0, 0].numpy()


def score(real: np.ndarray, made: np.ndarray) -> tuple[float, float]:
    real = real[: len(made)]
    narrow = [soxr.resample(audio, SAMPLE_RATE, PESQ_RATE) for audio in (real, made)]
    return stoi(real, made, SAMPLE_RATE), pesq(PESQ_RATE, *narrow, "wb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a folder with config.json and model.safetensors")
    parser.add_argument("recordings", type=Path, nargs="+")
    args = parser.parse_args()

    model = load_model(args.model)
    scores = []
    print(" STOI  PESQ")
    for path in args.recordings:
        clip = read_clip(path)
        scores.append(score(clip, resynthesise(model, clip)))
        print("{:.3f}  {:.2f}  {}".format(*scores[-1], path.name))
    print("{:.3f}  {:.2f}  mean".format(*np.mean(scores, axis=0)))


if __name__ == "__main__":
    main()
