"""Decoders that take a speaker, a style or a source, in their own projects' code."""

from contextlib import ExitStack

import pytest
import torch
from bigvgan import AttrDict, BigVGAN
from diffusers import AutoencoderOobleck

from tests.adapters.swaps import assert_same, assert_swaps
from tools import upstream, upstream_conditioned
from vocoder import Vocoder, VocoderError, accelerate
from vocoder.loading import catalog

pytestmark = pytest.mark.usefixtures("no_gradients")


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(1))


def seeded(call):
    return lambda model: torch.manual_seed(2) and call(model)


@pytest.fixture
def hift(enliven):
    code = upstream.without_package("chatterbox.models.s3gen.hifigan")
    predictor = upstream.without_package("chatterbox.models.s3gen.f0_predictor").ConvRNNF0Predictor(1, 80, 16)
    config = catalog.published()["chatterbox-hift"].config["hift"] | {"base_channels": 32}
    model = enliven(code.HiFTGenerator(**config, f0_predictor=predictor))
    model.f0_predictor.classifier.bias.data += 150
    return model


@pytest.fixture
def kokoro(enliven):
    def make(**options):
        config = catalog.published()["kokoro-82m"].config | {
            "hidden_dim": 12,
            "style_dim": 5,
            "decoder_width": 20,
        }
        config["istftnet"] = config["istftnet"] | {"upsample_initial_channel": 16}
        return torch.nn.ModuleDict(
            {"decoder": enliven(upstream_conditioned.kokoro_decoder(config, **options))}
        )

    return make


def speak(model):
    return model.decoder(noise(2, 12, 7), 100 + 90 * noise(2, 14), noise(2, 14), noise(2, 5))


def test_hift_honours_the_cached_source(hift):
    def call(model):
        audio, source = model.inference(speech_feat=noise(1, 80, 9) - 4)
        later, _ = model.inference(speech_feat=noise(1, 80, 12) - 4, cache_source=source[:, :, -960:])
        return torch.cat([audio, source[0], later], dim=1)

    assert assert_swaps(hift, seeded(call)).vocoder.sample_rate == 24_000


@pytest.mark.parametrize("shift", [1, 2])
def test_hift_with_one_forward_as_in_seed_vc(hift, shift):
    class Converter(torch.nn.Module):
        _stft, _istft = type(hift)._stft, type(hift)._istft

        def _f02source(self, f0):
            return self.m_source(self.f0_upsamp(f0[:, None]).mT)[0].mT

        def forward(self, x, f0=None):
            source = self._f02source(shift * self.f0_predictor(x) if f0 is None else f0)
            return type(hift).decode(self, x, source)

    vars(model := Converter()).update(vars(hift))
    if shift == 1:
        mel, pitch = noise(2, 80, 9), 200 + noise(2, 9)
        assert_swaps(model, seeded(lambda model: model(mel) + model(mel, f0=pitch)))
    else:
        with pytest.raises(VocoderError, match="source in a way of its own"):
            accelerate(model, device="cpu")


@pytest.mark.parametrize("disable_complex", [False, True])
def test_kokoro(kokoro, disable_complex):
    assert_swaps(kokoro(disable_complex=disable_complex), seeded(speak))


def test_a_kokoro_with_another_norm_is_refused(kokoro):
    model = kokoro()
    model.decoder.generator.resblocks[1].adain2[0].norm.eps = 0.1
    with pytest.raises(VocoderError, match=r"its code differs.*generator\.resblocks\.1\.convs2\.0"):
        accelerate(model, device="cpu")


def test_xtts_with_and_without_a_batch_axis(enliven):
    config = {"model": "xtts", "model_args": {"decoder_input_dim": 24, "d_vector_dim": 8}}
    config["model_args"]["upsample_initial_channel"] = 32
    model = enliven(upstream_conditioned.xtts_generator(config))
    model.conv_post.parametrizations.weight.original0.data *= 10
    assert_swaps(model, lambda model: model(noise(24, 9), g=noise(1, 8, 1)))
    assert_swaps(model, lambda model: model(noise(2, 24, 9), noise(2, 8, 1)))


def test_a_bigvgan_that_is_called_as_indextts_calls_its_own(enliven):
    """IndexTTS has no package, so hooks add its speaker to the authors' BigVGAN."""

    class Conditioned(BigVGAN):
        def forward(self, x, mel_ref, lens=None):
            speaker = self.speaker_encoder(mel_ref, lens).mT
            layers = [
                (self.conv_pre, self.cond_layer),
                *zip((up[0] for up in self.ups), self.conds, strict=True),
            ]
            with ExitStack() as hooks:
                for layer, cond in layers:
                    hooks.enter_context(
                        layer.register_forward_hook(lambda *x, cond=cond: x[2] + cond(speaker))
                    )
                return super().forward(x.mT), None

    class Encoder(torch.nn.Linear):
        def forward(self, mel, lens):
            return super().forward(mel.mean(1, keepdim=True))

    config = catalog.published()["bigvgan_base_24khz_100band"].config | {"upsample_initial_channel": 32}
    model = Conditioned(AttrDict(config))
    model.speaker_encoder, model.cond_layer = Encoder(6, 8), torch.nn.Conv1d(8, 32, 1)
    model.conds = torch.nn.ModuleList(torch.nn.Conv1d(8, channels, 1) for channels in (16, 8, 4, 2))
    assert_swaps(enliven(model), lambda model: model(noise(1, 9, 100), noise(1, 20, 6))[0])


@pytest.mark.parametrize(
    ("device", "limit"), [("cpu", 70), pytest.param("vulkan", 40, marks=pytest.mark.vulkan)]
)
def test_oobleck(enliven, device, limit):
    model = enliven(AutoencoderOobleck(12, [2, 3], [1, 2], 8, 6, sampling_rate=48_000))
    fast = assert_swaps(model, lambda model: model.decode(noise(2, 6, 21)).sample, limit, device=device)
    assert fast.decoder.vocoder.sample_rate == 48_000


@pytest.mark.parametrize("interpolated", [False, True])
def test_a_loaded_hift_makes_upstreams_pitch_and_source(hift, interpolated):
    """Without noise, and on a clip so short that upstream's phase has not yet drifted."""
    if interpolated:  # CosyVoice 2 has Kokoro's source
        sines = upstream.without_package("kokoro.istftnet").SineGen(24_000, 480, 8, voiced_threshold=10)
        hift.m_source.l_sin_gen.forward = lambda f0: [x.mT for x in sines(f0.mT)]
    else:  # whose overtones would begin at random
        sines = hift.m_source.l_sin_gen
        hift.m_source.l_linear.weight[:, 1:] = 0
    sines.noise_std = 0
    changes = {
        "base_channels": 32,
        "nsf_sigma": 0,
        "interpolated_phase": interpolated,
        "f0_predictor": {"cond_channels": 16},
    }
    config = {"hift": catalog.published()["chatterbox-hift"].config["hift"] | changes}
    with Vocoder.load(hift.state_dict(), config=config, device="cpu") as model:
        audio = torch.from_numpy(model.decode(mel := noise(1, 80, 9) - 4))
    assert_same(hift.inference(mel)[0], audio)
