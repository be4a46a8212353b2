"""The decoders that take a source or a speaker, in their authors' code, for `tools/upstream.py`."""

import copy

import torch

from tools.upstream import Calling, Config, Parts, folded, without_package
from vocoder.architectures.families import read_architecture


def hift(config: Config) -> Parts:
    generator = without_package("chatterbox.models.s3gen.hifigan").HiFTGenerator
    predictor = without_package("chatterbox.models.s3gen.f0_predictor").ConvRNNF0Predictor
    arguments = {key: value for key, value in config["hift"].items() if key != "interpolated_phase"}

    class UpToSpectrum(generator):
        """Its STFTs stay in fp32, and the inverse one, which waits for the GPU, is left to the head."""

        def _stft(self, x: torch.Tensor) -> list[torch.Tensor]:
            self.stft_window = self.stft_window.to(x.device)
            return [part.to(x.dtype) for part in super()._stft(x.float())]

        def _istft(self, *polar: torch.Tensor) -> torch.Tensor:
            return torch.cat(polar, 1)

    model = folded(
        UpToSpectrum(**arguments | {"f0_predictor": predictor(**arguments.get("f0_predictor", {}))})
    )
    limit, model.audio_limit = model.audio_limit, torch.inf

    def head(_: object, polar: torch.Tensor) -> torch.Tensor:
        return generator._istft(model, *polar.chunk(2, 1)).clamp(-limit, limit)

    def source(mel: torch.Tensor) -> torch.Tensor:
        return model.m_source(model.f0_upsamp(model.f0_predictor(mel)[:, None]).mT)[0].mT

    return model, Calling(model, generator.decode), Calling(torch.nn.Identity(), head), source


def kokoro_decoder(config: Config, **options: bool) -> torch.nn.Module:
    """Its code fixes the width of the layers before the generator, so a narrow one gets new layers."""
    code = without_package("kokoro.istftnet")
    hidden, style, width = config["hidden_dim"], config["style_dim"], config.get("decoder_width", 1024)
    model = code.Decoder(hidden, style, 80, **config["istftnet"], **options)
    model.asr_res = torch.nn.Sequential(torch.nn.Conv1d(hidden, 64, 1))
    model.encode = code.AdainResBlk1d(hidden + 2, width, style)
    for index, out in enumerate([width] * 3 + [config["istftnet"]["upsample_initial_channel"]]):
        model.decode[index] = code.AdainResBlk1d(width + 66, out, style, upsample=index == 3 or "none")
    return model


def styletts(config: Config) -> Parts:
    """The source and the inverse STFT, which waits for the GPU, are taken out of the generator."""
    model = folded(kokoro_decoder(config))
    generator, stft = model.generator, copy.deepcopy(model.generator.stft)
    oscillate = type(generator.m_source).forward
    generator.m_source.forward = lambda f0: (f0, None, None)
    generator.stft.inverse = lambda *polar: torch.cat(polar, 1)

    def call(model: torch.nn.Module, text, style, f0, energy, source) -> torch.Tensor:
        model.generator.stft.transform = lambda _: source.chunk(2, dim=1)
        return model(text, f0[:, 0], energy[:, 0], style)

    def source(text, style, f0, energy) -> torch.Tensor:
        samples = oscillate(generator.m_source, generator.f0_upsamp(f0).mT)[0]
        return torch.cat(stft.transform(samples[:, :, 0]), 1)

    return (
        model,
        Calling(model, call),
        Calling(stft, lambda stft, polar: stft.inverse(*polar.chunk(2, 1))),
        source,
    )


def xtts_generator(config: Config) -> torch.nn.Module:
    ours = read_architecture(config, "XTTS")
    blocks = "1", ours.block_dilations, ours.block_taps
    sizes = ours.takes.bands, 1, *blocks, ours.upsample_sizes, ours.channels, ours.rates
    speaker = {"cond_channels": ours.takes.vector_sizes["speaker"], "cond_in_each_up_layer": True}
    generator = without_package(
        "TTS.vocoder.models.hifigan_generator", "trainer", "trainer.io"
    ).HifiganGenerator
    return generator(*sizes, conv_post_bias=False, **speaker)


def xtts(config: Config) -> Parts:
    model = folded(xtts_generator(config))
    return (
        model,
        Calling(model, lambda model, z, speaker: model(z, speaker[:, :, None])),
        torch.nn.Identity(),
    )


def indextts(config: Config) -> Parts:
    from bigvgan import AttrDict
    from indextts.BigVGAN.models import BigVGAN

    usual = {"feat_upsample": False, "cond_d_vector_in_each_upsampling_layer": True, "num_mels": 100}
    model = folded(BigVGAN(AttrDict(usual | config["bigvgan"])))
    model.speaker_encoder = Calling(torch.nn.Identity(), lambda _, speaker, lens: speaker[:, None])
    return model, Calling(model, lambda model, z, speaker: model(z.mT, speaker)[0]), torch.nn.Identity()
