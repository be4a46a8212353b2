"""Weights as people have them, and models that take latents and a speaker."""

import json

import numpy as np
import pytest
import soundfile
from safetensors.numpy import save_file

from vocoder import Vocoder, VocoderError
from vocoder.architectures.families import read_architecture
from vocoder.architectures.seeded import SeededWeights
from vocoder.commands.app import run
from vocoder.common.arrays import snr
from vocoder.formats.mel_file import write_mel
from vocoder.loading import catalog

HIFIGAN = catalog.published()["hifigan_v3"].config | {"upsample_initial_channel": 16}
VITS = {"model": HIFIGAN | {"inter_channels": 12, "gin_channels": 5}, "data": {"sampling_rate": 16_000}}


def state_dict(config, prefix=""):
    read_architecture(config, "test").build(weights := SeededWeights())
    return {prefix + name: tensor for name, tensor in weights.made.items()}


def load(model, **options):
    return Vocoder.load(model, device="cpu", **options)


@pytest.fixture(scope="module")
def hifigan():
    return load(state_dict(HIFIGAN), config=HIFIGAN)


@pytest.fixture(scope="module")
def vits():
    return load(state_dict(VITS, "model.dec."), config=VITS)


def assert_same(hifigan, other):
    assert np.array_equal(other.decode(mel := hifigan.takes.example(9)), hifigan.decode(mel))


def test_a_state_dict_is_copied_and_needs_a_config(hifigan):
    saved = state_dict(HIFIGAN)
    model = load({"step": 3, "generator": saved}, config=HIFIGAN)
    saved["conv_pre.bias"] += 1
    assert_same(hifigan, model)
    with pytest.raises(VocoderError, match="needs a config"):
        load(saved)


def test_a_catalog_name_as_the_config(hifigan, tmp_path):
    save_file(state_dict(HIFIGAN), path := tmp_path / "g.safetensors")
    assert_same(hifigan, load(path, config="hifigan_v3", settings={"upsample_initial_channel": 16}))


def test_a_generator_inside_a_larger_model(hifigan):
    others = {"model.text.weight": np.ones((2, 2), np.float32), "model.flow.conv_pre.weight": np.ones(3)}
    nested = state_dict(HIFIGAN, "tts.my_vocoder.")
    assert_same(hifigan, load(others | nested, config=HIFIGAN))
    with pytest.raises(VocoderError, match=r"several generators, under ema\., tts\.my_vocoder\."):
        load(nested | state_dict(HIFIGAN, "ema."), config=HIFIGAN)


def test_shards(hifigan, tmp_path):
    saved = state_dict(HIFIGAN)
    places = {name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(saved)}
    for shard in set(places.values()):
        save_file({name: saved[name] for name in saved if places[name] == shard}, tmp_path / shard)
    (tmp_path / "config.json").write_text(json.dumps(HIFIGAN))
    (index := tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert_same(hifigan, load(tmp_path))
    index.write_text(json.dumps({"weight_map": {"a": "../a.safetensors"}}))
    with pytest.raises(VocoderError, match="outside its own folder"):
        load(tmp_path)


def test_our_own_mel_files_decode_in_python(hifigan, tmp_path):
    write_mel(path := tmp_path / "a.mel.npz", [mel := hifigan.takes.example(9)], hifigan.recipe)
    for given in (path, str(path), np.load(path)):
        assert np.array_equal(hifigan.decode(given), hifigan.decode(mel))
    with pytest.raises(VocoderError, match="another recipe"):
        load(state_dict(HIFIGAN), config=HIFIGAN, settings={"fmax": 7600}).decode(np.load(path))


def test_messages_name_arguments(hifigan):
    with pytest.raises(VocoderError, match=r'pass mel_scale="linear".* mel_scale="as-is" decodes'):
        hifigan.decode(np.exp(hifigan.takes.example(40)))
    with pytest.raises(VocoderError, match=r'with settings=\{"sample_rate": HZ\}\.'):
        _ = load(state_dict(VITS), config={"model": VITS["model"]}).sample_rate


def test_a_model_describes_itself(vits):
    assert "VITS from 12 latent channels, and a speaker to 16000 Hz, on cpu" in repr(vits)


def test_each_clip_gets_its_speaker(vits):
    latents, speakers = vits.takes.example(30, (2,)), np.float32([[1, 0, 2, 0, 1], [-1, 2, 0, 1, 0]])
    together = vits.decode(latents, inputs={"speaker": speakers})
    assert snr(*together) < 30
    for z, speaker, expected in zip(latents, speakers, together, strict=True):
        stream = vits.stream(inputs={"speaker": speaker})
        parts = [stream.push(z[None, :, :17]), stream.push(z[:, 17:]), stream.flush()]
        for audio in (np.concatenate(parts), *vits.decode_batch([z], inputs={"speaker": speaker})):
            assert snr(expected, audio) >= 90


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (None, "also needs `speaker`"),
        ({"speaker": np.ones(4)}, "must be 5 floats"),
        ({"speaker": np.ones((5, 2))}, "must be 5 floats"),
        ({"speaker": np.full(5, np.nan)}, "NaN"),
        ({"speaker": np.ones(5), "pitch": np.ones(5)}, "no input `pitch`"),
    ],
)
def test_wrong_inputs_are_refused(vits, inputs, message):
    with pytest.raises(VocoderError, match=message):
        vits.decode(vits.takes.example(9, (2,)), inputs=inputs)


def test_latents_and_a_speaker_in_one_file(vits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    latents, speaker = vits.takes.example(12), np.ones((1, 5, 1), np.float32)
    latents[:, -3:] = 0  # which would be padding in a mel
    save_file(state_dict(VITS, "dec."), "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(VITS))
    np.savez("a.npz", z=latents, speaker=speaker)
    with pytest.raises(SystemExit, match="0"):
        run(["decode", "a.npz", "-m", ".", "--device", "cpu", "--subtype", "float"])
    audio, rate = soundfile.read("a.wav")
    assert rate == 16_000 and audio[-256:].any()
    assert snr(vits.decode(latents, inputs={"speaker": speaker}), audio) >= 90
