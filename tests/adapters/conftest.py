"""These tests need the hosts' own packages. tools/check_hosts.py installs them."""

from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from vocoder.loading import catalog

collect_ignore_glob = [] if find_spec("torch") else ["test_*.py"]


@pytest.fixture(autouse=True)
def seeded():
    import torch

    torch.manual_seed(0)


@pytest.fixture
def no_gradients():
    import torch

    with torch.no_grad():
        yield


@pytest.fixture
def enliven():
    """Default initialisation gives near-silence, on which a wrong decoder would pass."""
    import torch

    @torch.no_grad()
    def scale(module):
        for name, x in module.named_parameters():
            if name.endswith(("weight_g", "original0")):
                x.uniform_(0.3, 0.9).mul_(0.3 if "conv_p" in name else 1)
            elif x.ndim > 1 and x[0].numel() > 1 and not any(word in name for word in ("alpha", "scale")):
                x.normal_(0, (0.2 if "conv_p" in name else 0.7) * x[0].numel() ** -0.5)
            else:
                x.add_(0.05 * torch.randn_like(x))
        return module.eval()

    return scale


@pytest.fixture
def hifigan(enliven):
    """Matcha's copy, with weight norm."""
    from matcha.hifigan.models import Generator

    config = catalog.published()["hifigan_v1"].config | {"upsample_initial_channel": 32}
    model = enliven(Generator(SimpleNamespace(**config)))
    model.conv_post.weight_g.data *= 10
    return model


@pytest.fixture
def vocos(enliven):
    from vocos import Vocos, feature_extractors, heads, models

    backbone, head = models.VocosBackbone(100, 32, 48, 2), heads.ISTFTHead(32, 1024, 256, "center")
    return enliven(Vocos(feature_extractors.MelSpectrogramFeatures(), backbone, head))


@pytest.fixture
def vits(enliven):
    import transformers

    config = transformers.VitsConfig(
        hidden_size=16,
        num_hidden_layers=1,
        ffn_dim=16,
        flow_size=24,
        upsample_initial_channel=32,
        num_speakers=3,
        speaker_embedding_size=8,
        noise_scale=0.0,
        noise_scale_duration=0.0,
    )
    model = transformers.VitsModel(config).eval()
    enliven(model.decoder).conv_post.weight.data *= 100
    return model
