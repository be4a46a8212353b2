import pytest

from vocoder.errors import VocoderError
from vocoder.formats.config import read_config

SPEECHBRAIN = """\
rates: [8, 2]
bias: True
generator: !new:speechbrain.lobes.models.HifiGAN.HifiganGenerator
  upsample_factors: !ref <rates>
  conv_post_bias: !ref <bias>
modules:
  generator: !ref <generator>
folder: !ref <rates>/save
"""
LAUGHS = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


@pytest.fixture
def read(tmp_path):
    def run(text, encoding="utf-8"):
        (tmp_path / "config").write_bytes(text.encode(encoding))
        return read_config(tmp_path / "config")

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    ['{\r\n\t"name": "é", "fmax": null, "rates": [8, 2]\r\n}', "name: é\r\nfmax: null\r\nrates: [8, 2]\r\n"],
)
def test_json_and_yaml_as_editors_save_them(read, text, encoding):
    assert read(text, encoding) == {"name": "é", "fmax": None, "rates": [8, 2]}


def test_speechbrain_tags_become_data(read):
    config = read(SPEECHBRAIN)
    assert config["generator"] == {
        "upsample_factors": [8, 2],
        "conv_post_bias": True,
        "class_path": "speechbrain.lobes.models.HifiGAN.HifiganGenerator",
    }
    assert config["modules"] == {"generator": config["generator"]}
    assert config["folder"] == "<rates>/save"


def test_python_tags_run_nothing(read, tmp_path):
    folder = tmp_path / "ran"
    assert read(f"a: !!python/object/apply:os.mkdir ['{folder}']") == {"a": [str(folder)]}
    assert not folder.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param('{"a": 1,\n"b"}', "not valid JSON or YAML.*line 2", id="json"),
        pytest.param("a: [1, 2", "not valid JSON or YAML", id="yaml"),
        pytest.param("[1, 2]", "no named settings", id="list"),
        pytest.param("a: !ref <b>", "<b> names no key", id="missing reference"),
        pytest.param("a: !include:b.yaml", "includes another file", id="include"),
        pytest.param("a: !ref <a>", "not valid", id="cycle"),
        pytest.param('{"a":' + "[" * 100_000, "not valid", id="deep"),
        pytest.param(LAUGHS, "more than 100,000 values", id="expansion"),
        pytest.param("#" * 300_000, "at most 256 KiB", id="large"),
    ],
)
def test_bad_configs_are_refused(read, text, message):
    with pytest.raises(VocoderError, match=message):
        read(text)


def test_corruption_raises_only_vocoder_error(fuzz):
    fuzz(SPEECHBRAIN.encode(), read_config, rounds=200)
