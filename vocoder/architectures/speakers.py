"""Generators that take a language model's latents, and a speaker in every stage: XTTS's and IndexTTS 1's."""

from dataclasses import replace

from vocoder.architectures.bigvgan import BigVgan
from vocoder.architectures.generator import Generator
from vocoder.architectures.hifigan import HifiGan
from vocoder.architectures.mel_settings import read_sample_rate
from vocoder.architectures.settings import MAX_CHANNELS, Settings
from vocoder.inputs.latents import Latents

# XTTS's code fixes these, and its config has the rest.
_XTTS = {
    "resblock": "1",
    "upsample_initial_channel": 512,
    "upsample_rates": [8, 8, 2, 2],
    "upsample_kernel_sizes": [16, 16, 4, 4],
    "resblock_kernel_sizes": [3, 7, 11],
    "resblock_dilation_sizes": [[1, 3, 5]] * 3,
}


class _WithSpeaker(Generator):
    speaker_layer = "cond_layer"
    latents_key: str
    speaker_key: str

    def read_input(self, settings: Settings) -> Latents:
        self.speaker_in_stages = settings.flag("cond_d_vector_in_each_upsampling_layer", True)
        rate = read_sample_rate(settings, {"sample_rate": settings.get("output_sample_rate", None)})
        channels, speaker = (
            settings.integer(key, MAX_CHANNELS) for key in (self.latents_key, self.speaker_key)
        )
        return Latents(rate, self.hop, channels, vectors={"speaker": speaker})


class Xtts(_WithSpeaker, HifiGan):
    """Its latents are those that XTTS has interpolated to the generator's frame rate."""

    family = "XTTS"
    latents_key, speaker_key = "decoder_input_dim", "d_vector_dim"
    usual_final_bias = False
    has_odd_rate_fork = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(replace(settings, values=_XTTS | dict(settings.values)))


class IndexTts(_WithSpeaker, BigVgan):
    family = "IndexTTS"
    latents_key, speaker_key = "gpt_dim", "speaker_embedding_dim"
    unused = r"speaker_encoder\.|logit_scale"

    def __init__(self, settings: Settings) -> None:
        settings.choice("feat_upsample", (False,), False)
        super().__init__(settings)
