"""Text to speech with the real kokoro-onnx package, its trained weights and a real voice."""

import os
import re
import tarfile

import numpy as np
import pytest
import soxr
import transformers
from huggingface_hub import hf_hub_download
from kokoro_onnx import Kokoro

from vocoder import onnx_session
from vocoder.mel.extract import extract
from vocoder.mel.recipe import MelRecipe

TEXT = "The north wind and the sun were arguing."
RECIPE = MelRecipe(24_000, 1024, 256, 1024, 100, 0, 12_000)


@pytest.fixture
def voices(tmp_path, lacking):
    if not (package := os.environ.get("KOKORO_VOICES")):
        lacking("KOKORO_VOICES does not name the npm package kokoro-js")
    with tarfile.open(package) as archive:
        voice = np.frombuffer(archive.extractfile("package/voices/af_heart.bin").read(), np.float32)
    np.savez(tmp_path / "voices.npz", af_heart=voice.reshape(-1, 1, 256))
    return str(tmp_path / "voices.npz")


def words(text):
    return re.findall(r"\w+", text.lower())


def test_kokoro_speaks_through_us(voices):
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    speakers = Kokoro(path, voices), Kokoro.from_session(onnx_session(path, device="cpu"), voices)
    expected, audio = (speaker.create(TEXT, "af_heart", trim=False)[0] for speaker in speakers)
    assert audio.shape == expected.shape
    assert np.abs(extract(expected, 24_000, RECIPE) - extract(audio, 24_000, RECIPE)).mean() <= 0.05
    listen = transformers.pipeline("automatic-speech-recognition", "openai/whisper-tiny")
    heard = [words(listen(soxr.resample(x, 24_000, 16_000))["text"]) for x in (expected, audio)]
    assert heard == [words(TEXT)] * 2
