"""Make the demo mel from a sentence spoken by a Piper voice. Piper samples noise, so each run differs."""

import argparse
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from piper import PiperVoice
from spectra import SAMPLE_RATE, clip_mel

VOICES = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCE = "A moment ago, this voice was only a spectrogram."
PEAK = 0.7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the .npy file to write")
    args = parser.parse_args()

    voice = PiperVoice.load(hf_hub_download(VOICES, VOICE), hf_hub_download(VOICES, f"{VOICE}.json"))
    speech = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(SENTENCE)])
    # Some players swallow the first moments of a file.
    clip = np.pad(speech * (PEAK / np.abs(speech).max()), SAMPLE_RATE // 10)
    np.save(args.output, clip_mel(torch.from_numpy(clip)).numpy())


if __name__ == "__main__":
    main()
