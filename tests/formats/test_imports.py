import subprocess
import sys
from pathlib import Path

SCRIPT = """
import sys
import vocoder.formats.audio_file, vocoder.formats.checkpoint, vocoder.formats.mel_file, vocoder.mel.extract
import vocoder.loading.sources
slow = {"av", "huggingface_hub", "ml_dtypes", "scipy", "soundfile", "soxr", "yaml"}
print(*slow & set(sys.modules))
"""


def test_slow_libraries_wait_until_they_are_needed():
    loaded = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=Path(__file__).parents[2], text=True)
    assert loaded.split() == []
