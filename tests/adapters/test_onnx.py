from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import yaml
from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice, SynthesisConfig

from vocoder import Vocoder, VocoderError, onnx_session
from vocoder.common.arrays import snr
from vocoder.loading import catalog

VOICES = ["en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", "en/en_GB/cori/high/en_GB-cori-high.onnx"]


def voice_file(name):
    hf_hub_download("rhasspy/piper-voices", f"{name}.json")
    return hf_hub_download("rhasspy/piper-voices", name)


@pytest.mark.parametrize("name", VOICES)
@pytest.mark.parametrize(
    ("device", "limit"), [("cpu", 70), pytest.param("vulkan", 40, marks=pytest.mark.vulkan)]
)
def test_piper_speaks_through_us(name, device, limit):
    def speak():
        steady = SynthesisConfig(noise_scale=0, noise_w_scale=0, normalize_audio=False)
        return np.concatenate([part.audio_float_array for part in voice.synthesize("Good day.", steady)])

    voice = PiperVoice.load(path := voice_file(name))
    expected = speak()
    voice.session = onnx_session(path, device=device)
    assert expected.std() > 0.01 and snr(expected, speak()) >= limit
    assert voice.session.vocoder.sample_rate == 22_050 and device in voice.session.vocoder.device


def test_a_voices_decoder_loads_from_the_hub():
    with Vocoder.load(f"rhasspy/piper-voices/{VOICES[0]}", device="cpu") as model:
        assert model.sample_rate == 22_050 and model.decode(model.takes.example(3)).shape == (768,)


class Calling(torch.nn.Module):
    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


@pytest.fixture
def export(tmp_path):
    def save(model, call, inputs, opset=14, **metadata):
        path, axes = tmp_path / "model.onnx", {name: {0: "batch", 2: f"{name} frames"} for name in inputs}
        options = {"input_names": list(inputs), "dynamic_axes": axes, "opset_version": opset, "dynamo": False}
        torch.onnx.export(Calling(model, call).eval(), tuple(inputs.values()), path, **options)
        saved = onnx.load(path)
        onnx.helper.set_model_props(saved, {key: str(value) for key, value in metadata.items()})
        onnx.save(saved, path)
        return Path(path)

    return save


def test_a_session_with_a_speaker_and_a_second_output(export, vits):
    def call(decoder, z, speaker):
        return (2 * z).sum(1), decoder(2 * z, speaker.tanh()).unsqueeze(1)

    path = export(vits.decoder, call, {"z": torch.randn(1, 24, 5), "speaker": torch.randn(1, 8, 1)})
    ours, theirs = onnx_session(path, device="cpu"), onnxruntime.InferenceSession(path)
    feed = {"z": torch.randn(2, 24, 24).numpy(), "speaker": torch.randn(2, 8, 1).numpy()}
    for expected, result in zip(theirs.run(None, feed), ours.run(None, feed), strict=True):
        assert expected.shape == result.shape and snr(expected, result) >= 70
    for get in ("get_inputs", "get_outputs"):
        assert [x.name for x in getattr(ours, get)()] == [x.name for x in getattr(theirs, get)()]


def test_a_changed_decoder_is_refused(export, hifigan):
    path = export(hifigan, lambda model, mel: 0.99 * model(mel), {"mel": torch.ones(1, 80, 5)})
    for load in (onnx_session, Vocoder.load):
        with pytest.raises(VocoderError, match="they part after `conv_post`"):
            load(path, device="cpu")


@pytest.mark.parametrize("folded", [False, True])
def test_hifigan_as_sherpa_publishes_it(export, hifigan, folded):
    if folded:
        hifigan.remove_weight_norm()
    mel = torch.randn(1, 80, 9) - 4
    path = export(
        hifigan, lambda model, mel: model(mel).clamp(-1, 1).squeeze(1), {"mel": mel}, sample_rate=22050
    )
    with Vocoder.load(path, device="cpu") as model:
        assert (
            model.sample_rate == 22_050 and snr(hifigan(mel).detach().numpy()[:, 0], model.decode(mel)) >= 70
        )


@pytest.mark.parametrize(("opset", "beside"), [(15, False), (17, True)])
def test_vocos_as_sherpa_and_bsc_publish_it(export, vocos, opset, beside):
    def spectrum(model, mel):
        size, phase = model.head.out(model.backbone(mel)).transpose(1, 2).chunk(2, dim=1)
        return size.exp().clip(max=1e2), phase.cos(), phase.sin()

    mel = torch.randn(1, 100, 9)
    metadata = {} if beside else {"sample_rate": 24000, "hop_length": 256, "center": 1}
    path = export(vocos, spectrum, {"mel": mel}, opset, **metadata)
    if beside:
        with pytest.raises(VocoderError, match="hop_length"):
            Vocoder.load(path, device="cpu")
        path.with_name("config.yaml").write_text(yaml.dump(catalog.published()["vocos-mel-24khz"].config))
    with Vocoder.load(path, device="cpu") as model:
        assert model.sample_rate == 24_000
        assert snr(vocos.decode(mel).numpy(), model.decode(mel, mel_scale="as-is")) >= 70
