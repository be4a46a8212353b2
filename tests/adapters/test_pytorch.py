import copy
import io

import pytest
import torch
import transformers
from bigvgan import AttrDict, BigVGAN
from dac import DAC
from matcha.hifigan.denoiser import Denoiser
from snac import SNAC
from vocos import Vocos, heads, models

from tests.adapters.swaps import assert_same, assert_swaps
from vocoder import Vocoder, VocoderError, accelerate
from vocoder.loading import catalog

pytestmark = pytest.mark.usefixtures("no_gradients")


def mel(bands=80, frames=21, batch=2):
    return torch.randn(batch, bands, frames, generator=torch.Generator().manual_seed(1)) * 2 - 4


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize(
    "changes",
    [
        {"use_tanh_at_final": False, "use_bias_at_final": False},
        {"resblock": "2", "activation": "snake", "resblock_dilation_sizes": [[1, 4], [2, 3], [1, 9]]},
    ],
)
def test_bigvgan(enliven, changes, folded):
    config = catalog.published()["bigvgan_base_24khz_100band"].config | {"upsample_initial_channel": 32}
    model = enliven(BigVGAN(AttrDict(config | changes)))
    if folded:
        model.remove_weight_norm()
    assert assert_swaps(model, lambda model: model(mel(100))).vocoder.sample_rate == 24_000


def test_matchas_hifigan_and_its_denoiser(hifigan):
    assert_swaps(hifigan, lambda model: Denoiser(model, mode="zeros")(model(mel(batch=1))[:, 0], 0.01))


def test_on_a_gpu(hifigan, vocos, vulkan_device):
    assert_swaps(hifigan, lambda model: model(mel()), 40, device="vulkan")
    assert_swaps(vocos, lambda model: model.decode(mel(100)), 40, device="vulkan")


def test_a_square_mel_with_trailing_zeros_is_decoded_as_given(hifigan):
    assert_swaps(hifigan, lambda model: model(torch.nn.functional.pad(mel(frames=70), (0, 10))))


def test_vocos_decodes_and_resynthesises(vocos):
    assert_swaps(vocos, lambda model: model.decode(mel(100)))
    assert_swaps(vocos, lambda model: model(mel(1, 4000)[:, 0] / 20))


def test_vocos_at_each_bandwidth(enliven):
    backbone = models.VocosBackbone(12, 32, 48, 2, adanorm_num_embeddings=4)
    model = enliven(Vocos(torch.nn.Identity(), backbone, heads.ISTFTHead(32, 120, 30)))
    ids = torch.tensor([[2], [0]])
    assert_swaps(model, lambda model: torch.cat([model.decode(mel(12), bandwidth_id=x) for x in ids]))


def test_dac_from_codes_as_dia_calls_it(enliven):
    model = enliven(DAC(4, [2, 2], 16, 32, [5, 2], 3, 50))
    codes = torch.randint(50, (2, 3, 9))
    fast = assert_swaps(model, lambda model: model.decode(model.quantizer.from_codes(codes)[0]))
    audio = mel(1, 64) / 20
    assert torch.equal(fast.encode(audio)[1], model.encode(audio)[1])


@pytest.mark.parametrize("depthwise", [False, True])
@pytest.mark.parametrize("attention", [None, 8])
def test_snac(enliven, attention, depthwise):
    sizes = {"encoder_dim": 16, "encoder_rates": [2, 2], "decoder_dim": 64, "decoder_rates": [3, 2]}
    options = {"attn_window_size": attention, "depthwise": depthwise, "vq_strides": [4, 2, 1], **sizes}
    codes = [torch.randint(50, (1, count), dtype=torch.int32) for count in (4, 8, 16)]
    assert_swaps(enliven(SNAC(noise=False, **options)), lambda model: model.decode(codes)[:, :, 20:60])

    noisy = accelerate(enliven(SNAC(**options)), device="cpu")
    first, again, other = (torch.manual_seed(seed) and noisy.decode(codes) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_transformers_vits_with_and_without_a_speaker(vits):
    text = torch.randint(30, (1, 9))
    assert_swaps(vits, lambda model: torch.cat([model(text, speaker_id=i).waveform for i in (1, None)], 1))
    assert_swaps(vits.decoder, lambda model: model(mel(24), global_conditioning=mel(8, 1)))


@pytest.mark.parametrize("name", ["SpeechT5HifiGan", "FastSpeech2ConformerHifiGan"])
def test_transformers_hifigans(enliven, name, tmp_path):
    config = getattr(transformers, f"{name}Config")(upsample_initial_channel=32, leaky_relu_slope=0.2)
    model = enliven(getattr(transformers, name)(config))
    model.mean.normal_(), model.scale.uniform_(1, 2), model.conv_post.weight.mul_(10)
    assert_swaps(model, lambda model: model(mel().mT))
    assert_swaps(model, lambda model: model(mel()[0].mT))
    model.save_pretrained(tmp_path)
    assert_same(
        model(mel().mT),
        torch.from_numpy(Vocoder.load(tmp_path, device="cpu").decode(mel(), mel_scale="as-is")),
    )


def test_transformers_codecs(enliven):
    codes = torch.randint(32, (2, 1, 9))
    sizes = {"encoder_hidden_size": 4, "decoder_hidden_size": 32, "codebook_size": 32, "n_codebooks": 1}
    dac = enliven(transformers.DacModel(transformers.DacConfig(downsampling_ratios=[2, 3], **sizes)))
    assert_swaps(dac, lambda model: model.decode(audio_codes=codes).audio_values)
    sizes = {"hidden_size": 20, "codebook_dim": 20, "decoder_hidden_size": 32, "decoder_num_layers": 2}
    config = transformers.WavTokenizerConfig(upsampling_ratios=[5, 3], codebook_size=32, **sizes)
    model = enliven(transformers.WavTokenizerModel(config))
    model.encoder_model.quantizer.codebook.embed.normal_()
    assert_swaps(model, lambda model: model.decode(codes).audio_values)


def test_a_whole_vits_checkpoint_in_shards(vits, tmp_path):
    vits.save_pretrained(tmp_path, max_shard_size="50KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    audio = Vocoder.load(tmp_path, device="cpu").decode(mel(24), inputs={"speaker": mel(8, 1)})
    assert_same(vits.decoder(mel(24), mel(8, 1))[:, 0], torch.from_numpy(audio))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_float_types(hifigan, dtype):
    hifigan.remove_weight_norm()
    x, exact = mel().to(dtype), copy.deepcopy(hifigan.to(dtype)).float()
    assert_same(exact(x.float()).to(dtype), accelerate(hifigan, device="cpu")(x), 45)


def test_the_module_and_the_random_state_are_left_as_they_were(enliven):
    model = enliven(SNAC(encoder_dim=4, decoder_dim=32, attn_window_size=None)).half().train()
    before, random, decoder = copy.deepcopy(model.state_dict()), torch.get_rng_state(), model.decoder
    fast = accelerate(model, device="cpu")
    assert torch.equal(random, torch.get_rng_state()) and model.decoder is decoder and decoder.training
    for state in (model.state_dict(), fast.state_dict()):
        torch.testing.assert_close(state, before, rtol=0, atol=0)


def test_gradients_come_from_the_original(hifigan):
    fast = accelerate(hifigan, device="cpu")
    with torch.enable_grad():
        assert not fast(mel()).requires_grad
        assert fast(mel().requires_grad_()).requires_grad
        assert fast.train()(mel()).requires_grad


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.load_state_dict({k: x * 0.9 for k, x in model.state_dict().items()}),
        lambda model: model.load_state_dict({k: x * 0.9 for k, x in model.state_dict().items()}, assign=True),
        lambda model: model.conv_post.bias.add_(0.1),
        lambda model: model.bfloat16().float(),
        lambda model: model.remove_weight_norm() or model.conv_pre.weight.mul_(2),
        lambda model: setattr(model, "conv_post", torch.nn.Conv1d(2, 1, 7, padding=3)),
    ],
)
def test_weights_are_never_stale(hifigan, change):
    fast = accelerate(hifigan, device="cpu")
    before = fast(mel())
    change(fast)
    assert_same(hifigan(mel()), fast(mel()))
    assert not torch.equal(before, fast(mel()))


def test_weights_from_inference_mode_are_not_stale(request):
    with torch.inference_mode():
        fast = accelerate(hifigan := request.getfixturevalue("hifigan"), device="cpu")
        fast.load_state_dict({key: x * 0.9 for key, x in fast.state_dict().items()})
        assert_same(hifigan(mel()), fast(mel()))


def test_copies_and_pickles(hifigan):
    hifigan.remove_weight_norm()
    fast, file = accelerate(accelerate(hifigan, device="cpu"), device="cpu"), io.BytesIO()
    torch.save(fast, file)
    for other in (copy.deepcopy(fast), torch.load(io.BytesIO(file.getvalue()), weights_only=False)):
        assert_same(hifigan(mel()), other(mel()))
        assert other.vocoder is not fast.vocoder


def _causal(model):
    conv = model.resblocks[4].convs2[1]
    reach, conv.padding = 2 * conv.padding[0], (0,)
    conv.register_forward_pre_hook(lambda _, x: torch.nn.functional.pad(x[0], (reach, 0)))


@pytest.mark.parametrize(
    ("alter", "where"),
    [
        (_causal, "`resblocks.4.convs2.1`"),
        (lambda model: setattr(model.conv_pre, "padding_mode", "reflect"), "`conv_pre`"),
        (lambda model: model.conv_post.register_forward_hook(lambda *x: x[2] * 1.01), "`conv_post`"),
        (
            lambda model: model.conv_pre.register_forward_pre_hook(lambda _, x: x[0].clamp(min=-12)),
            "conv_pre",
        ),
        (lambda model: setattr(model.ups[3], "padding", (0,)), "samples"),
    ],
)
def test_an_altered_module_is_refused(hifigan, alter, where):
    alter(hifigan)
    with pytest.raises(VocoderError, match=f"its code differs.*{where}"):
        accelerate(hifigan, device="cpu")


def test_a_module_with_another_layer_is_refused(hifigan):
    hifigan.gain = torch.nn.Parameter(torch.ones(1))
    with pytest.raises(VocoderError, match=r"`gain` is unexpected\. Its layers differ"):
        accelerate(hifigan, device="cpu")


def test_another_slope_is_refused(hifigan, monkeypatch):
    monkeypatch.setattr("matcha.hifigan.models.LRELU_SLOPE", 0.11)
    with pytest.raises(VocoderError, match=r"between `conv_pre` and the output of `ups\.0`"):
        accelerate(hifigan, device="cpu")


def test_a_module_needs_exactly_one_decoder(hifigan, vocos):
    with pytest.raises(VocoderError, match="holds no decoder"):
        accelerate(torch.nn.Linear(2, 2))
    with pytest.raises(VocoderError, match="several decoders"):
        accelerate(torch.nn.ModuleList([hifigan, vocos]))


def test_a_gpu_without_vulkan_is_not_left_for_the_cpu(hifigan, monkeypatch):
    monkeypatch.setattr("vocoder.runtime.devices.list_devices", list)
    with pytest.raises(VocoderError, match=r"Vulkan does not list that GPU.*NVIDIA_DRIVER_CAPABILITIES"):
        accelerate(hifigan.to("meta"))
