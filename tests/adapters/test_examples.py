import runpy
from pathlib import Path

import pytest
import soundfile

EXAMPLES = Path(__file__).parents[2] / "docs/examples"


@pytest.mark.parametrize("name", ["piper_voice.py", "pytorch_module.py"])
def test_an_example_writes_speech(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(EXAMPLES / name)
    audio, rate = soundfile.read(*tmp_path.glob("*.wav"))
    assert len(audio) > rate and audio.std() > 0.01 and "<Vocoder" in capsys.readouterr().out
