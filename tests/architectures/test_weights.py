import re

import numpy as np
import pytest

from vocoder import Vocoder, VocoderError
from vocoder.common.arrays import snr
from vocoder.mel.extract import speech_like_mel


def decode(folder):
    with Vocoder.load(folder, device="cpu") as model:
        return model.decode(speech_like_mel(model.recipe, 30))


@pytest.mark.parametrize(
    "spelling",
    [("weight_g", "weight_v"), ("parametrizations.weight.original0", "parametrizations.weight.original1")],
)
def test_weight_norm_is_folded(small_bigvgan, spelling):
    def unfold(tensors):
        for name in [name for name in tensors if name.endswith(".weight")]:
            weight, layer = tensors.pop(name), name.removesuffix("weight")
            stretch = np.arange(2, len(weight) + 2, dtype=np.float32)[:, None, None]
            tensors[layer + spelling[0]] = np.linalg.norm(weight, axis=(1, 2), keepdims=True)
            tensors[layer + spelling[1]] = weight * stretch

    assert snr(decode(small_bigvgan()), decode(small_bigvgan(edit=unfold))) > 100


ONES = np.ones(3, np.float32)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda tensors: tensors.pop("ups.0.0.bias"), "`ups.0.0.bias` is missing"),
        (lambda tensors: tensors.update({"extra.bias": ONES}), "`extra.bias` is unexpected"),
        (lambda tensors: tensors.update({"conv_pre.bias": ONES}), "`conv_pre.bias` has shape [3], not [16]"),
        (lambda tensors: tensors["conv_pre.bias"].fill(np.nan), "`conv_pre.bias` holds NaN"),
        (lambda tensors: tensors.update({"m_source.l_linear.bias": ONES}), "HiFT or NSF"),
        (lambda tensors: tensors.update({"cond_layer.bias": ONES}), "speaker-conditioned"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_by_name(small_bigvgan, edit, message):
    folder = small_bigvgan(edit=edit)
    with pytest.raises(VocoderError, match=re.escape(message)) as error:
        Vocoder.load(folder, device="cpu")
    assert str(folder) in str(error.value)
