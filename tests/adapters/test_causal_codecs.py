"""Mimi and Qwen3-TTS's decoder, in their own projects' code."""

import copy

import numpy as np
import pytest
import torch
import transformers
from transformers.models.mimi import modeling_mimi

from tests.adapters.swaps import assert_same, assert_swaps
from tools import upstream, upstream_causal
from tools.fixtures.waveforms import SMALL_MIMI, VARIANTS
from vocoder import Vocoder, accelerate
from vocoder.common.arrays import snr
from vocoder.common.folders import MODELS

pytestmark = pytest.mark.usefixtures("no_gradients")


def codes(codebooks, frames):
    return torch.randint(50, (2, codebooks, frames), generator=torch.Generator().manual_seed(1))


@pytest.fixture
def lively(enliven):
    """Codebooks start empty, and a transformer's branches nearly switched off."""

    def fill(model):
        for name, x in enliven(model).state_dict().items():
            if name.endswith(("_sum", ".scale", ".gamma", "cluster_usage")):
                x.uniform_(0.5, 1.5) if x.ndim == 1 else x.normal_()
        return model

    return fill


@pytest.fixture
def mimi(lively):
    return lively(transformers.MimiModel(transformers.MimiConfig(**SMALL_MIMI)))


@pytest.fixture
def moshi(lively, monkeypatch):
    monkeypatch.setenv("NO_TORCH_COMPILE", "1")
    loaders = upstream.without_package("moshi.models.loaders")
    config = copy.deepcopy(loaders._mimi_config) | {"frame_rate": 2400}
    config["seanet"] |= {"dimension": 24, "n_filters": 12, "ratios": [5]}
    config["quantizer"] = {
        "dimension": 10,
        "n_q": 4,
        "bins": 64,
        "input_dimension": 24,
        "output_dimension": 24,
    }
    config["transformer"] |= {"d_model": 24, "input_dimension": 24, "output_dimensions": [24], "num_heads": 2}
    config["transformer"] |= {"num_layers": 2, "context": 6, "dim_feedforward": 24}
    return lively(loaders.get_mimi(None, config, num_codebooks=3))


def test_mimi(mimi):
    fast = assert_swaps(mimi, lambda model: model.decode(codes(3, 40)).audio_values)
    assert type(fast.decode(codes(3, 2))) is type(mimi.decode(codes(3, 2)))
    audio = torch.randn(2, 1, 95)  # whose padding is cut off again
    assert_swaps(mimi, lambda model: model(audio).audio_values)


def test_mimi_in_16_bits(mimi):
    assert_swaps(mimi.bfloat16(), lambda model: model.decode(codes(4, 9)).audio_values, limit=25)


def test_a_call_with_mimis_cache_goes_to_the_original(mimi):
    fast, cache = accelerate(mimi, device="cpu"), transformers.DynamicCache(config=mimi.config)
    fast.decode(codes(4, 2), decoder_cache=cache)
    assert cache.get_seq_length() == 4
    assert isinstance(fast.decode(codes(4, 2), return_dict=False), tuple)


def test_a_mimi_that_ignores_its_sliding_window_keeps_its_long_clips(lively, monkeypatch):
    """As transformers 4.57 does."""
    mimi = lively(transformers.MimiModel(transformers.MimiConfig(**SMALL_MIMI | {"sliding_window": 30})))
    monkeypatch.setattr(
        modeling_mimi, "create_sliding_window_causal_mask", transformers.masking_utils.create_causal_mask
    )
    fast = assert_swaps(mimi, lambda model: model.decode(codes(4, 15)).audio_values)
    assert torch.equal(fast.decode(codes(4, 16))[0], mimi.decode(codes(4, 16))[0])


def test_moshis_mimi(moshi):
    fast = assert_swaps(moshi, lambda model: model.decode(codes(3, 40)))
    expected = moshi.decode(codes(3, 2))
    with Vocoder.load(moshi.state_dict(), config=SMALL_MIMI | {"model_type": "mimi"}, device="cpu") as model:
        assert snr(expected[:, 0].numpy(), model.decode(codes(3, 2))) >= 70
    with fast.streaming(2):
        assert moshi.is_streaming
        assert_same(expected, torch.cat([fast.decode(frame) for frame in codes(3, 2).split(1, dim=2)], dim=2))


def test_qwen_keeps_upstreams_cuts(lively):
    decoder = lively(upstream_causal.qwen_decoder(VARIANTS["qwen"][1]["decoder_config"]))
    tokenizer = torch.nn.ModuleDict({"decoder": decoder})
    tokenizer.output_sample_rate = 24_000
    fast = assert_swaps(tokenizer, lambda model: model.decoder.chunked_decode(codes(3, 40), 15, 2))
    assert fast.vocoder.sample_rate == 24_000
    assert_same(decoder(codes(3, 40)), fast.decoder(codes(3, 40)))
    assert snr(decoder(codes(3, 40)).numpy(), decoder.chunked_decode(codes(3, 40), 15, 2).numpy()) < 40


def test_trained_mimi_on_speech_longer_than_its_attention_reaches():
    original = transformers.MimiModel.from_pretrained("kyutai/mimi")
    with Vocoder.load("starter", device="cpu") as starter:
        speech = starter.decode(np.load(MODELS / "starter/demo.npy"))[: 35 * 1920]
    tokens = original.encode(torch.from_numpy(speech)[None, None]).audio_codes.repeat(1, 1, 4)
    assert 2 * tokens.shape[2] > original.config.sliding_window + 20
    expected = original.decode(tokens).audio_values[:, 0].numpy()
    with Vocoder.load("kyutai/mimi", device="cpu") as model:
        audio = model.decode(tokens)
    assert audio.shape == expected.shape and snr(expected, audio) >= 70
