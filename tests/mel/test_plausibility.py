"""With `-s`, the tests on recordings print how often the check errs."""

import warnings
from collections import Counter

import numpy as np
import pytest
import soundfile
import soxr
from scipy import ndimage

from vocoder.errors import VocoderError, VocoderWarning
from vocoder.inputs.kind import InputOptions
from vocoder.inputs.mels import Mels
from vocoder.mel.extract import extract
from vocoder.mel.plausibility import is_scrambled, looks_bands_first
from vocoder.mel.recipe import filterbank, hann_window

RATE = 24000
TIME = np.arange(RATE) / RATE
NOISE = np.random.default_rng(0).uniform(-1, 1, RATE)
PHASE = 2 * np.pi * (110 * TIME + 30 * TIME**2)
VOICE = (
    np.sin(3 * np.pi * TIME) ** 2 * sum(np.sin(n * PHASE) / n**1.5 for n in range(1, 40)) / 3 + NOISE / 500
)
VOICE[:3000] = 0
SIGNALS = {
    "silence": 0 * TIME,
    "offset": 0 * TIME + 1,
    "dither": np.round(NOISE) / 32768,
    "noise": NOISE,
    "loudest noise": np.sign(NOISE),
    "clicks": 1.0 * (np.arange(RATE) % 3000 == 0),
    "sweep": np.sin(2 * np.pi * 6000 * TIME**2),
    "chord": sum(np.sin(2 * np.pi * hz * TIME) for hz in (220, 277, 330)) / 3,
    "voice": VOICE,
    **{f"square {hz}": np.sign(np.sin(2 * np.pi * hz * TIME)) for hz in (25, 110, 3000)},
}
MODELS = ["hifigan", "bigvgan_24khz", "bigvgan_44khz", "vocos_24khz", "speecht5"]


def judge(mel, recipe, scale="auto"):
    """The outcome and its message."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            Mels.of(recipe).batch(mel, InputOptions("bands-first", scale)).clips[0].read()
        except VocoderError as error:
            return "refused", str(error)
        except VocoderWarning as warning:
            return "warned", str(warning)
    return "passed", ""


def wrong_kinds(samples, rate, recipes):
    """By name: a mel, the recipe that it is wrongly given to, and the cause that should be named."""
    bigvgan, vocos = recipes["bigvgan_24khz"], recipes["vocos_24khz"]
    mel, vocos_mel = extract(samples, rate, bigvgan), extract(samples, rate, vocos)
    db = mel * 20 / np.log(10)
    return {
        "decibels": (db, bigvgan, 'mel_scale="db"'),
        "decibels below the peak": (np.maximum(db - db.max(), -80), bigvgan, 'mel_scale="db"'),
        "decibels for Vocos": (vocos_mel * 20 / np.log(10), vocos, 'mel_scale="db"'),
        "linear": (np.exp(mel), bigvgan, 'mel_scale="linear"'),
        "linear for Vocos": (np.exp(vocos_mel), vocos, 'mel_scale="linear"'),
        "log10": (mel / np.log(10), bigvgan, 'mel_scale="log10"'),
        "ln for SpeechT5": (
            extract(samples, rate, recipes["hifigan"]),
            recipes["speecht5"],
            'mel_scale="ln"',
        ),
        "normalised": ((mel - mel.mean()) / mel.std(), bigvgan, "normalised by mean"),
        "normalised for Vocos": ((vocos_mel - vocos_mel.mean()) / vocos_mel.std(), vocos, "normalised"),
        "Vocos for BigVGAN": (vocos_mel, bigvgan, "like a Vocos mel"),
        "BigVGAN for Vocos": (mel, vocos, "like a BigVGAN"),
        "audio in 16-bit units": (mel + np.log(32768, dtype=np.float32), bigvgan, "scaled to ±1"),
    }


@pytest.fixture(scope="module")
def recordings(data):
    return [soundfile.read(path) for path in sorted(data.glob("audio/*.wav"))]


@pytest.mark.parametrize("model", MODELS)
def test_extreme_signals_are_never_refused_whole_or_frame_by_frame(recipes, model):
    for name, samples in SIGNALS.items():
        mel = extract(samples, RATE, recipes[model])
        for part in (mel, *np.split(mel, mel.shape[1], axis=1)):
            outcome, message = judge(part, recipes[model])
            assert outcome != "refused", (name, message)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("signal", ["silence", "noise", "voice"])
def test_ordinary_signals_pass_without_a_warning(recipes, model, signal):
    assert judge(extract(SIGNALS[signal], RATE, recipes[model]), recipes[model]) == ("passed", "")


def test_wrong_kinds_are_caught_with_their_cause(recipes):
    for name, (mel, recipe, cause) in wrong_kinds(VOICE, RATE, recipes).items():
        outcome, message = judge(mel, recipe)
        assert outcome == ("warned" if name == "normalised for Vocos" else "refused"), name
        assert cause in message and 'mel_scale="as-is"' in message, name


def test_a_stream_of_single_frames_warns_once(recipes):
    mel = extract(VOICE[3000:], RATE, recipes["hifigan"]) - 9
    intake = Mels.of(recipes["hifigan"]).feed(InputOptions())
    with pytest.warns(VocoderWarning, match="below the model's floor") as caught:
        for index, frame in enumerate(np.split(mel, mel.shape[1], axis=1)):
            intake.accept(frame, index)
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_mels_made_by_other_tools_pass(data, recipes):
    takes = Mels.of(recipes["hifigan"])
    shapes = [takes.open(path, InputOptions())[0].read()["mel"].shape for path in sorted(data.glob("mels/*"))]
    assert shapes == [(80, 164), (80, 238), (80, 780)]


@pytest.mark.parametrize("gain", [30, 1, 0.1, 0.03, 0.001])
def test_false_alarms_on_recordings(recordings, recipes, gain):
    whole, pieces = Counter(), Counter()
    for samples, rate in recordings:
        for recipe in (recipes[model] for model in MODELS):
            mel = extract((samples * gain).clip(-1, 1), rate, recipe)
            whole[judge(mel, recipe)[0]] += 1
            for frames in (1, 8, 32):
                starts = range(0, mel.shape[1] - frames, 32)
                pieces.update(judge(mel[:, start : start + frames], recipe)[0] for start in starts)
    print(f"\ngain {gain}: whole {dict(whole)}, pieces {dict(pieces)}")
    assert whole["refused"] == pieces["refused"] == 0
    assert whole["warned"] <= (0 if gain >= 0.1 else len(recordings))


def test_wrong_kinds_of_recordings_are_caught(recordings, recipes):
    counts = {}
    for samples, rate in recordings:
        for name, (mel, recipe, _) in wrong_kinds(samples, rate, recipes).items():
            counts.setdefault(name, Counter())[judge(mel, recipe)[0]] += 1
    for name, outcomes in counts.items():
        print(f"\n{name}: {dict(outcomes)}", end="")
    assert {name for name, outcomes in counts.items() if outcomes["passed"]} <= {"normalised for Vocos"}


def power_mel(samples, rate, recipe):
    """As librosa's melspectrogram gives by default."""
    mono = soxr.resample(samples.reshape(len(samples), -1).mean(axis=1), rate, recipe.sample_rate)
    frames = np.lib.stride_tricks.sliding_window_view(mono, recipe.n_fft)[:: recipe.hop]
    return filterbank(recipe) @ np.abs(np.fft.rfft(frames * hann_window(recipe))).T ** 2 + 1e-10


def test_a_power_mel_is_named_and_gets_no_advice_to_convert(recordings, recipes):
    for samples, rate in recordings:
        power = power_mel(samples, rate, recipe := recipes["hifigan"])
        for scale, mel in {
            "linear": power,
            "db": 10 * np.log10(power),
            "ln": np.log(power.clip(1e-5)),
        }.items():
            for declared in ("auto", scale):
                message = judge(mel, recipe, declared)[1]
                assert "power mel" in message and f'mel_scale="{scale}"' not in message, (scale, declared)


def test_advice_to_declare_a_scale_leads_to_the_right_mel(recordings, recipes):
    for samples, rate in recordings:
        mel = extract(samples, rate, recipe := recipes["hifigan"])
        for scale, given in {"linear": np.exp(mel), "db": mel * 20 / np.log(10)}.items():
            assert f'mel_scale="{scale}"' in judge(given, recipe)[1]
            assert judge(given, recipe, scale) == ("passed", "")


@pytest.mark.parametrize("scale", ["ln", "db", "linear"])
@pytest.mark.parametrize("model", MODELS)
def test_a_mel_of_16_bit_units_is_refused_on_any_scale(recipes, model, scale):
    mel = extract(VOICE, RATE, recipe := recipes[model]).astype(float)
    linear = 32768 * (10**mel if recipe.log == "log10" else np.exp(mel))
    given = {"linear": linear, "ln": np.log(linear), "db": 20 * np.log10(linear)}[scale]
    assert judge(given, recipe, scale)[0] == "refused"
    outcome, message = judge(given, recipe)
    assert outcome == "refused" and f'mel_scale="{scale}"' not in message


@pytest.mark.parametrize("model", MODELS)
def test_predicted_smoothed_and_mostly_silent_mels_draw_no_warning(recordings, recipes, model):
    random, recipe = np.random.default_rng(0), recipes[model]
    for samples, rate in recordings:
        mel, second = extract(samples, rate, recipe), samples.reshape(len(samples), -1)[:rate, 0]
        smoothed = [ndimage.gaussian_filter(mel, sigma) for sigma in (1, 2, (0, 3), (3, 0))]
        pauses = [random.normal(0, level, 5 * rate) for level in (0, 1e-4, 1e-3)]
        silent = [extract(np.concatenate([pause, second, pause]), rate, recipe) for pause in pauses]
        for index, given in enumerate([*smoothed, smoothed[0] + random.normal(0, 0.2, mel.shape), *silent]):
            assert judge(given, recipe) == ("passed", ""), index


@pytest.mark.parametrize("model", MODELS)
def test_a_square_mels_content_mostly_tells_its_axes_and_never_errs(recordings, recipes, model):
    verdicts, bands = Counter(), recipes[model].bands
    for samples, rate in recordings:
        mel = extract(samples, rate, recipes[model])
        for square in (mel[:, start : start + bands] for start in range(0, mel.shape[1] - bands, 11)):
            verdicts[looks_bands_first(square), looks_bands_first(square.T)] += 1
    print(f"\n{model}: {dict(verdicts)}")
    assert set(verdicts) <= {(True, False), (None, None)} and verdicts[True, False] > 0.7 * verdicts.total()


@pytest.mark.parametrize("model", MODELS)
def test_scrambled_frames_are_told_from_real_ones(recordings, recipes, model):
    for samples, rate in recordings:
        mel = extract(samples, rate, recipes[model])
        assert is_scrambled(np.ascontiguousarray(mel).reshape(mel.shape[::-1]).T)
        assert not any(
            is_scrambled(mel[:, at : at + n]) for n in (20, 32, 256) for at in range(0, mel.shape[1], 9)
        )
