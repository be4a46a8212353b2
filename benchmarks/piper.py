"""Times whole sentences of Piper's trained voices on the CPU, with its own session and with ours.

python -m benchmarks.piper
"""

from functools import partial
from statistics import median

from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice, SynthesisConfig

from vocoder import onnx_session
from vocoder.diagnostics.timing import once

VOICES = ["en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", "en/en_GB/cori/high/en_GB-cori-high.onnx"]
TEXT = "The north wind and the sun were disputing which was the stronger, when a traveller came along."
ROUNDS = 9


def speak(voice: PiperVoice) -> float:
    """Returns the seconds of audio. Without noise in the durations, those are the same each time."""
    parts = voice.synthesize(TEXT, SynthesisConfig(noise_w_scale=0))
    return sum(len(part.audio_float_array) / part.sample_rate for part in parts)


if __name__ == "__main__":
    for name in VOICES:
        hf_hub_download("rhasspy/piper-voices", f"{name}.json")
        path = hf_hub_download("rhasspy/piper-voices", name)
        voices = PiperVoice.load(path), PiperVoice.load(path)
        voices[1].session = onnx_session(path, device="cpu")
        seconds, _ = map(speak, voices)
        rounds = [[once(partial(speak, voice)) for voice in voices] for _ in range(ROUNDS)]
        theirs, ours = map(median, zip(*rounds, strict=True))
        print(f"{name}: {seconds:.1f} s of audio in {theirs:.3f} s, and {ours:.3f} s: {theirs / ours:.2f}x")
