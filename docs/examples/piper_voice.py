"""Speaks a sentence with Piper, whose decoder runs in vocoder. Needs piper-tts and the `onnx` extra."""

import wave

from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice  # `piper` in older releases

from vocoder import onnx_session

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json")
path = hf_hub_download("rhasspy/piper-voices", VOICE)

voice = PiperVoice.load(path)
voice.session = onnx_session(path)  # the swap

with wave.open("piper.wav", "wb") as file:
    voice.synthesize_wav("One line moved my decoder.", file)
print(voice.session.vocoder)
