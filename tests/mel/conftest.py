import pytest

from vocoder.mel.recipe import MelRecipe


@pytest.fixture(scope="session")
def recipes():
    """By the names in tools/fixtures/mels.py."""
    return {
        "hifigan": MelRecipe(22050, 1024, 256, 1024, 80, 0, 8000, epsilon=1e-9),
        "bigvgan_24khz": MelRecipe(24000, 1024, 256, 1024, 100, 0, 12000, epsilon=1e-9),
        "bigvgan_44khz": MelRecipe(44100, 2048, 512, 2048, 128, 0, 22050, epsilon=1e-9),
        "short_window": MelRecipe(16000, 1024, 201, 801, 80, 40, 7600, epsilon=1e-9),
        "vocos_24khz": MelRecipe(24000, 1024, 256, 1024, 100, 0, 12000, "htk", "none", "center", floor=1e-7),
        "vocos_22khz": MelRecipe(22050, 1024, 256, 1024, 80, 0, 8000, floor=1e-7),
        "speechbrain": MelRecipe(22050, 1024, 256, 1024, 80, 0, 8000, padding="center"),
        "speecht5": MelRecipe(
            16000, 1024, 256, 1024, 80, 80, 7600, padding="center", log="log10", floor=1e-10
        ),
    }
