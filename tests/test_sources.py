import shutil
from collections import namedtuple
from pathlib import Path
from unittest.mock import Mock

import huggingface_hub
import pytest
from huggingface_hub import constants, errors

from vocoder.errors import VocoderError
from vocoder.loading import catalog
from vocoder.loading.sources import locate as find

BIGVGAN = "bigvgan_v2_24khz_100band_256x"
BIGVGAN_FILES = [
    "bigvgan_discriminator_optimizer.pt",
    "bigvgan_generator.pt",
    "bigvgan_generator_3msteps.pt",
    "config.json",
]
Files = namedtuple("Files", "name checkpoint config")


class Hub:
    """Stands in for the two calls that use the network, and fills a real cache folder."""

    def __init__(self, cache):
        self.cache = cache
        self.files = BIGVGAN_FILES
        self.downloads = []
        self.error = None

    def list_repo_files(self, repo, revision=None):
        if self.error:
            raise self.error
        return self.files

    def hf_hub_download(self, repo, name, revision=None):
        assert name in self.list_repo_files(repo)
        self.downloads.append(name)
        root = self.cache / f"models--{repo.replace('/', '--')}"
        (make(root / "refs") / (revision or "main")).write_text(commit := revision or "abc")
        path = root / "snapshots" / commit / name
        return str(make(path.parent, path.name) / path.name)


def locate(*arguments):
    files = find(*arguments)
    return Files(files.name, files.checkpoint, files.config)


def locate_config(model):
    return find(model).config


def make(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).touch()
    return folder


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch, empty_cache):
    hub = Hub(tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(hub.cache))
    monkeypatch.setattr(huggingface_hub, "list_repo_files", hub.list_repo_files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hub.hf_hub_download)
    return hub


@pytest.mark.parametrize(
    ("checkpoint", "config", "others"),
    [
        ("bigvgan_generator.pt", "config.json", BIGVGAN_FILES),
        ("generator_v2", "config.json", ["LICENSE"]),
        ("g_02500000", "config_v1.json", ["do_02500000"]),
        ("model.safetensors", "config.yaml", ["pytorch_model.bin"]),
        ("generator_x.pth.tar", "config.json", []),
        ("model.safetensors", "config.json", ["training_args.bin", "scheduler.pt", "rng_state.pth"]),
        ("generator.ckpt", "hyperparams.yaml", ["discriminator.ckpt"]),
        ("Voix [é].PTH", "Voix [é].yaml", ["config.json", "._Voix [é].PTH"]),
    ],
)
def test_folders_and_files(checkpoint, config, others):
    folder = make(Path("my model"), checkpoint, config, *others)
    assert locate("my model") == Files("my model", folder / checkpoint, folder / config)
    assert locate(folder / checkpoint) == Files(checkpoint, folder / checkpoint, folder / config)


def test_a_config_inside_the_checkpoint_is_found():
    saved = Path(__file__).parent / "fixtures/files/dac.pth"
    checkpoint = Path(shutil.copy(saved, make(Path("run"), "config.json")))
    assert locate("run") == Files("run", checkpoint, checkpoint)
    renamed = Path(shutil.copy(saved, make(Path("other")) / "dac.bin"))
    assert locate_config("other") == renamed


def test_the_catalog_supplies_a_config_that_is_not_published(hub):
    entry = catalog.find("wavtokenizer-small-40token")
    hub.files = [entry.checkpoint_file]
    assert locate(entry.name).config is entry and hub.downloads == hub.files
    assert entry.cached


def test_a_given_config_wins():
    make(Path("run"), "g.pt", "config.json", "other.json")
    assert locate("run", "run/other.json").config == Path("run/other.json")
    with pytest.raises(VocoderError, match="no such config"):
        locate("run", "absent.json")


@pytest.mark.parametrize(
    ("names", "model", "message"),
    [
        (["g_100", "g_200", "config.json"], "run", r"several checkpoints \(g_100, g_200\)"),
        (["bigvgan_generator.pt", "g_200", "config.json"], "run", r"\(bigvgan_generator.pt, g_200\)"),
        (["g.pt", "a.json", "b.yaml"], "run", r"several configs .*\(a.json, b.yaml\).*config="),
        (["g.pt"], "run", "no config.*config="),
        (["do_100"], "run", "no generator checkpoint"),
        ([], "run/absent", "no such file"),
        ([], "absent/model.pt", "no such file"),
        ([], "vocos_mel_24khz", "Did you mean vocos-mel-24khz"),
        ([], "dac_44khz_16kbps", "weights_44khz_16kbps.pth into .* https://github.com/descriptinc"),
        ([], "hifigan_v1", "generator_v1 and config.json .* https://github.com/jik876"),
    ],
)
def test_mistakes_say_what_to_do(hub, names, model, message):
    make(Path("run"), *names)
    with pytest.raises(VocoderError, match=message):
        locate(model)
    assert hub.downloads == []


@pytest.mark.parametrize("model", [BIGVGAN, f"nvidia/{BIGVGAN}", "someone/fine-tune"])
def test_only_the_generator_and_config_are_downloaded_and_only_once(hub, model):
    files = locate(model)
    assert (
        hub.downloads == [files.config.name, files.checkpoint.name] == ["config.json", "bigvgan_generator.pt"]
    )
    hub.error = ConnectionError()
    assert locate(model) == files


def test_an_interrupted_download_is_finished(hub):
    hub.files = ["README.md", "config.json", "g_100", "logs/old.pt"]
    hub.hf_hub_download("someone/fine-tune", "config.json")
    assert locate("someone/fine-tune").checkpoint.name == "g_100"


@pytest.mark.parametrize("cached", [[], ["config.json", "g_100"], ["config.json", "bigvgan_generator.pt"]])
def test_a_repository_with_several_generators_is_refused_whatever_is_cached(hub, cached):
    hub.files = ["bigvgan_generator.pt", "config.json", "g_100"]
    for name in cached:
        hub.hf_hub_download("someone/runs", name)
    for hub.error in (None, ConnectionError()):
        with pytest.raises(VocoderError, match=r"several checkpoints \(bigvgan_generator.pt, g_100\)"):
            locate("someone/runs")


def test_files_that_another_program_downloaded_load_offline(hub):
    for name in ("config.json", "bigvgan_generator.pt"):
        hub.hf_hub_download("someone/fine-tune", name)
    hub.error = ConnectionError()
    assert locate("someone/fine-tune").checkpoint.name == "bigvgan_generator.pt"


def test_a_mel_or_a_counter_beside_the_checkpoint_is_no_rival():
    shutil.copy(
        Path(__file__).parent / "fixtures/files/mel_dict.pt",
        make(Path("run"), "generator.ckpt", "config.json"),
    )
    Path("run/counter.ckpt").write_text("12")
    assert locate("run").checkpoint.name == "generator.ckpt"


def test_the_catalog_knows_what_is_cached():
    assert not catalog.find(BIGVGAN).cached
    locate(BIGVGAN)
    assert catalog.find(BIGVGAN).cached


def hidden(cause):
    error = errors.LocalEntryNotFoundError("not in the cache")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize("model", [BIGVGAN, "someone/fine-tune"])
@pytest.mark.parametrize(
    ("error", "message"),
    [
        (hidden(errors.OfflineModeIsEnabled("offline mode")), "offline mode.*Check the network"),
        (hidden(errors.HfHubHTTPError("403 Forbidden", response=Mock())), "refused the download .403"),
        (errors.GatedRepoError("401", response=Mock()), "gated"),
        (errors.RepositoryNotFoundError("404", response=Mock()), "no such path or Hugging Face model"),
    ],
)
def test_failed_downloads_say_what_to_do(hub, model, error, message):
    hub.error = error
    with pytest.raises(VocoderError, match=f"{model}: .*{message}.*give their folder"):
        locate(model)


def test_the_config_alone_downloads_no_weights(hub):
    assert locate_config("someone/fine-tuned").name == "config.json"
    assert hub.downloads == ["config.json"]


@pytest.mark.parametrize(
    ("name", "revision"),
    [
        ("me/voices/en/a", "abc"),
        ("me/voices/en/a/g_100", "abc"),
        ("me/voices/en/a@v2", "v2"),
        ("hf://me/voices@v2/en/a/g_100", "v2"),
        ("https://huggingface.co/me/voices/tree/v2/en/a", "v2"),
        ("https://huggingface.co/me/voices/resolve/v2/en/a/g_100?download=true", "v2"),
    ],
)
def test_a_place_inside_a_repository(hub, name, revision):
    hub.files = ["config.json", "g_1", "en/a/config.json", "en/a/g_100", "en/b/g_200"]
    folder = hub.cache / "models--me--voices/snapshots" / revision / "en/a"
    assert locate(name) == Files(name, folder / "g_100", folder / "config.json")
    hub.error = OSError("offline")
    assert locate(name).checkpoint == folder / "g_100"


def test_a_wrong_place_inside_a_repository(hub):
    with pytest.raises(VocoderError, match="no file or folder `fr`"):
        locate("me/voices/fr")
    make(Path("runs"))
    for local in ("runs/a/g.pt", "me/voices/../../x"):
        with pytest.raises(VocoderError, match="no such file"):
            locate(local)
    assert not hub.downloads
