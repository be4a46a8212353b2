import csv
import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from safetensors.numpy import load_file, save_file

from vocoder import Vocoder
from vocoder.common.folders import MODELS
from vocoder.errors import VocoderError
from vocoder.evaluation import run, scores
from vocoder.mel.spectra import log_mel_distance

STARTER = MODELS / "starter"


@pytest.fixture(autouse=True)
def without_the_extra(monkeypatch):
    """The same on every machine, and quick. tests/evaluation has STOI and PESQ."""
    monkeypatch.setattr(scores, "find_spec", lambda name: None)


@pytest.fixture
def record(spoken):
    """Saves a part of the spoken sentence."""

    def write(path, index=0, rate=22050):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, spoken[10_000 + 12_000 * index :][:11_000], rate, "FLOAT")

    return write


@pytest.fixture
def evaluate(cli):
    return lambda *line, status=0: json.loads(cli("evaluate --json", *line, status=status).out)


def save_noisy_starter(path, amount):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(STARTER / "config.json", Path(path).parent)
    tensors, random = load_file(STARTER / "model.safetensors"), np.random.default_rng(0)
    for name in (name for name in tensors if name.endswith(".weight")):
        tensors[name] = tensors[name] * (1 + amount * random.standard_normal(tensors[name].shape, np.float32))
    save_file(tensors, path)


def test_noisy_weights_rank_lower_beyond_the_spread(evaluate, record):
    for index in range(4):
        record(f"in/{index}.wav", index)
    save_noisy_starter("noisy/model.safetensors", 0.3)
    result = evaluate("in -m noisy -m starter")
    best, worse = result["models"]
    assert (best["name"], worse["name"], best["stoi"]) == ("starter", "noisy", None)
    assert best["log_mel"] == pytest.approx(np.mean([clip["log_mel"] for clip in best["clips"]]))
    assert worse["log_mel_difference"] == pytest.approx(worse["log_mel"] - best["log_mel"])
    assert worse["log_mel_beyond_spread"] and worse["stft_beyond_spread"]
    assert (best["parameters"], round(best["megabytes"], 1)) == (3_664_233, 7.4)
    decoding = sum(clip["decode_seconds"] for clip in best["clips"])
    assert best["times_real_time"] * decoding == pytest.approx(4 * 11_000 / 22050)
    assert "beyond the spread" in result["notes"][0] and "`scores` extra" in result["notes"][-1]


def test_trained_models_rank_above_a_noisy_one(evaluate, data):
    save_noisy_starter("noisy/model.safetensors", 0.3)
    models = evaluate(data / "audio/LJ001-0008.wav", "-m noisy -m starter -m", data / "hifigan-lj-v2")[
        "models"
    ]
    assert [model["name"] for model in models] == ["starter", "hifigan-lj-v2", "noisy"]
    assert models[1]["parameters"] == 925_985


@pytest.mark.parametrize("padded", [False, True])
def test_it_scores_what_resynth_writes(cli, evaluate, record, saved, tiny, padded):
    record("a.wav")
    line = ("a.wav -m", saved("speechbrain") if padded else tiny)
    cli("resynth --subtype float", *line)
    real, made = (soundfile.read(name, dtype="float32")[0] for name in ("a.wav", "a.resynth.wav"))
    [model] = evaluate(".", *line)["models"]
    assert [clip["file"] for clip in model["clips"]] == ["a.wav"]
    assert model["log_mel"] == pytest.approx(log_mel_distance(real, made, 22050, 11025), rel=1e-4)


def test_one_model_twice_is_no_different_and_one_clip_has_no_spread(cli, record, tiny):
    record("a.wav"), record("b.wav", 1)
    text = cli("evaluate a.wav b.wav -m", tiny, "-m", tiny).out.decode()
    assert "is within the spread" in " ".join(text.split()) and "* " not in text.split("\n\n")[1]
    assert "One clip has no spread" in cli("evaluate a.wav -m", tiny, "-m", tiny).out.decode()


def test_different_rates_are_scored_on_a_common_band(cli, record, tiny, seeded, page_data):
    record("a.wav", rate=44100)
    narrow = seeded("hifigan_v3", upsample_initial_channel=16, sampling_rate=16000)
    narrow = narrow.rename(narrow.with_name("bigvgan_v2_22khz_80band_fmax8k_256x"))
    text = cli("evaluate a.wav --out o -m", tiny, "-m", narrow).out.decode()
    assert "(16000, 22050 Hz), so all are scored on a common band: 0 to 7200 Hz" in " ".join(text.split())
    assert max(map(len, text.splitlines())) <= 80
    assert sorted(version["hz"] for version in page_data("o")["clips"][0]["versions"]) == [8000, 11025, 22050]


def test_bad_files_are_reported_once_and_the_rest_go_on(cli, record, tiny):
    record("in/good.wav")
    Path("in/text.wav").write_text("not audio")
    for name, samples in {"silent": np.zeros(9000), "nan": np.full(9000, np.nan), "short": [0.5]}.items():
        soundfile.write(f"in/{name}.wav", samples, 22050, "FLOAT")
    soundfile.write("in/slow.wav", np.full(90, 0.5), 9)
    assert json.loads(cli("evaluate missing.wav --json -m", tiny, status=1).out)["models"] == []
    result = cli("evaluate in missing.wav --json --out o -m", tiny, "-m", tiny, status=1)
    report = json.loads(result.out)
    assert [Path(each["input"]).stem for each in report["failed"]] == [
        "nan",
        "silent",
        "slow",
        "text",
        "missing",
    ]
    assert result.err.count("error: ") == 5
    assert [Path(clip["file"]).stem for clip in report["models"][1]["clips"]] == ["good", "short"]


def test_a_model_that_fails_on_a_clip_cannot_win_by_it(evaluate, record, tiny, monkeypatch):
    def picky(model, samples, rate, real=run.resynthesise):
        if model.name == "starter" and rate == 24000:
            raise VocoderError("it overflows.")
        return real(model, samples, rate)

    monkeypatch.setattr(run, "resynthesise", picky)
    record("a.wav"), record("b.wav", 1, 24000)
    result = evaluate("a.wav b.wav --out o -m starter -m", tiny, status=1)
    first, second = result["models"]
    assert second["name"] == "starter" and second["log_mel"] < first["log_mel"]
    assert result["failed"][0]["error"] == "b.wav, through starter: it overflows."
    assert "starter failed on 1 clip" in result["notes"][-1]


@pytest.mark.parametrize(
    ("model", "message"), [("startr", "Did you mean"), ("dac_44khz", "dac_44khz: DAC takes")]
)
def test_an_unusable_model_is_refused_before_any_work(cli, record, never_loads, files, model, message):
    record("a.wav")
    assert message in cli("evaluate a.wav --out o -m starter -m", model, status=1).err
    assert files() == ["a.wav"]


def test_settings_leave_a_catalog_model_alone_beside_others(evaluate, record, tiny):
    record("a.wav")
    models = evaluate("a.wav --set sample_rate=16000 -m starter -m", tiny)["models"]
    assert {model["name"]: model["sample_rate"] for model in models} == {"starter": 22050, tiny.name: 16000}


@pytest.mark.parametrize(
    "pattern",
    ["g_{:08}", "checkpoints/v2_epoch=7_step={}_loss=3.1.ckpt", "checkpoint-{}/model.safetensors"],
)
def test_a_training_folder_is_plotted_against_step(evaluate, record, tiny, page_data, pattern):
    record("a.wav")
    tensors = load_file(tiny / "model.safetensors")
    paths = {step: Path("run", pattern.format(step)) for step in (900, 1000, 20000)}
    for step, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file(tensors | {"conv_post.bias": np.float32([step / 1e5])}, path)
    shutil.copy(tiny / "config.json", "run")
    paths[20000].write_bytes(paths[20000].read_bytes()[:2000])  # as while it is being saved
    shutil.copy(paths[900], paths[900].with_name("do_00000900"))

    result = evaluate("a.wav -m run --out o", status=1)
    means = {model["step"]: model["log_mel"] for model in result["models"]}
    assert [each["input"] for each in result["failed"]] == [str(paths[20000])]
    points = page_data("o")["charts"][0]["lines"]["run"]
    assert [point[:2] for point in points] == [[900, means[900]], [1000, means[1000]]]
    assert means[900] != means[1000]


def test_a_long_recording_is_scored_in_parts_in_bounded_memory(evaluate, tiny, monkeypatch):
    monkeypatch.setattr(
        Vocoder, "decode", lambda self, mel, **_: np.full(256 * mel.shape[1], 0.1, np.float32)
    )
    monkeypatch.setattr(run, "installed_scores", lambda: scores.SCORES[:1])
    samples = np.random.default_rng(0).integers(-9000, 9000, 305 * 22050, np.int16)
    samples[10 * 22050 : 20 * 22050] = 0
    soundfile.write("a.wav", samples, 22050)
    evaluate("a.wav --threads 1 -m", tiny)
    tracemalloc.start()
    try:
        clips = evaluate("a.wav --threads 1 -m", tiny)["models"][0]["clips"]
        assert tracemalloc.get_traced_memory()[1] < 4 * len(samples)
    finally:
        tracemalloc.stop()
    spans = [(clip["start"], clip["seconds"]) for clip in clips]
    assert spans == [(0, 10), *((start, 10) for start in range(20, 290, 10)), (290, 15)]


def test_the_csv_holds_every_figure_and_names_stay_text(evaluate, record, tiny, page_data):
    names = ["=1+1.wav", "@x;=y,z.wav", "<!--<script>&amp;.wav"]
    for index, name in enumerate(names):
        record(name, index)
    shutil.copytree(tiny, "+model")
    [model] = evaluate(". -m +model --out o")["models"]
    with Path("o/scores.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    assert [(row["model"], row["file"]) for row in rows] == [
        ("'+model", name) for name in (names[2], f"'{names[0]}", f"'{names[1]}")
    ]
    for row, clip in zip(rows, model.pop("clips"), strict=True):
        figures = clip | {f"model_{key}": value for key, value in model.items()}
        numbers = {key: value for key, value in figures.items() if isinstance(value, int | float)}
        assert len(numbers) > 10 and numbers.items() <= row.items()
    assert {clip["name"] for clip in page_data("o")["clips"]} == set(names)
    assert "<!--" not in Path("o/index.html").read_text("utf-8")


def test_an_earlier_page_is_replaced_only_on_request_and_only_by_a_whole_one(cli, record, tiny, files):
    record("a.wav"), record("b.wav", 1)
    cli("evaluate . --out o -m", tiny)
    Path("o/index_files/notes.txt").touch()
    before = files()
    assert "--overwrite" in cli("evaluate . --out o -m", tiny, status=1).err
    assert "Nothing could be scored" in cli("evaluate no.wav --out o --overwrite -m", tiny, status=1).err
    assert files() == before
    Path("b.wav").unlink()
    assert "on 1 clip" in cli("evaluate . --out o --overwrite -m", tiny).out.decode()
    assert files() == [name for name in before if name != "b.wav" and "clip2" not in name]
