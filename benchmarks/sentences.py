"""Times whole sentences of trained voices on the CPU, with ONNX Runtime's own session and with ours.

python -m benchmarks.sentences [--kokoro-voices voices.npz]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from huggingface_hub import hf_hub_download
from kokoro_onnx import Kokoro
from piper_tts import PiperVoice, SynthesisConfig

from vocoder import onnx_session
from vocoder.diagnostics.timing import once

VOICES = ["en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", "en/en_GB/cori/high/en_GB-cori-high.onnx"]
TEXT = "The north wind and the sun were disputing which was the stronger, when a traveller came along."
ROUNDS = 9
Speak = Callable[[], float]  # returns the seconds of audio


def piper(voice: PiperVoice) -> float:
    parts = voice.synthesize(TEXT, SynthesisConfig(noise_w_scale=0))  # so that each run is as long
    return sum(len(part.audio_float_array) / part.sample_rate for part in parts)


def kokoro(model: Kokoro) -> float:
    audio, rate = model.create(TEXT, model.get_voices()[0], trim=False)
    return len(audio) / rate


def rested(speak: Speak) -> float:
    time.sleep(0.3)  # the other session's threads spin for a while after its run
    return once(speak)


def pairs(kokoro_voices: str | None) -> Iterator[tuple[str, Speak, Speak]]:
    for name in VOICES:
        hf_hub_download("rhasspy/piper-voices", f"{name}.json")
        path = hf_hub_download("rhasspy/piper-voices", name)
        theirs, ours = PiperVoice.load(path), PiperVoice.load(path)
        ours.session = onnx_session(path, device="cpu")
        yield name, partial(piper, theirs), partial(piper, ours)
    if kokoro_voices:
        path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
        swapped = Kokoro.from_session(onnx_session(path, device="cpu"), kokoro_voices)
        yield "Kokoro", partial(kokoro, Kokoro(path, kokoro_voices)), partial(kokoro, swapped)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kokoro-voices", help="the voices file of kokoro-onnx")
    for name, *sides in pairs(parser.parse_args().kokoro_voices):
        seconds, _ = (speak() for speak in sides)
        theirs, ours = map(median, zip(*([*map(rested, sides)] for _ in range(ROUNDS)), strict=True))
        print(f"{name}: {seconds:.1f} s of audio in {theirs:.3f} s, and {ours:.3f} s: {theirs / ours:.2f}x")
