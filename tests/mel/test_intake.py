from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from vocoder.errors import VocoderError
from vocoder.inputs.kind import InputOptions
from vocoder.inputs.mels import Mels

pytestmark = pytest.mark.filterwarnings("error")

MEL = np.load(Path(__file__).parents[1] / "fixtures/mels/upstream.npz")["hifigan"]


class Tensor:
    """Refuses what a PyTorch tensor refuses."""

    def __init__(self, values, dtype="torch.float32", requires_grad=False, device="cpu"):
        self.values, self.dtype, self.requires_grad, self.device = values, dtype, requires_grad, device

    def detach(self):
        return Tensor(self.values, self.dtype, device=self.device)

    def cpu(self):
        return Tensor(self.values, self.dtype, self.requires_grad, "meta" if self.device == "meta" else "cpu")

    def float(self):
        return Tensor(self.values, requires_grad=self.requires_grad, device=self.device)

    def __array__(self, dtype=None, copy=None):
        if self.requires_grad or self.dtype == "torch.bfloat16" or self.device != "cpu":
            raise TypeError(f"can't convert {self.device} tensor")
        return self.values


class OnlyDlpack:
    def __dlpack__(self, **options):
        return MEL.__dlpack__(**options)

    def __dlpack_device__(self):
        return MEL.__dlpack_device__()


def prepare_clips(mel, recipe, lengths=None, **options):
    return [clip.read()["mel"] for clip in Mels.of(recipe).batch(mel, InputOptions(**options), lengths).clips]


@pytest.fixture
def recipe(recipes):
    return recipes["hifigan"]


@pytest.mark.parametrize(
    "mel", [MEL, MEL.T, MEL[None, None], Tensor(MEL, requires_grad=True, device="cuda"), OnlyDlpack()]
)
def test_float32_is_not_copied(recipe, mel):
    [clip] = prepare_clips(mel, recipe)
    np.testing.assert_array_equal(clip, MEL, strict=True)
    assert np.shares_memory(clip, MEL)


@pytest.mark.parametrize(
    ("mel", "tolerance"),
    [
        (MEL.astype(">f4"), 0),
        (MEL.astype(np.float64), 0),
        (MEL.tolist(), 0),
        (MEL.repeat(2, axis=1)[:, ::2], 0),
        (Tensor(MEL, "torch.bfloat16", requires_grad=True), 0),
        (MEL.astype(np.float16), 2**-11),
        (MEL.astype(ml_dtypes.bfloat16), 2**-8),
    ],
)
def test_other_types_are_converted(recipe, mel, tolerance):
    [clip] = prepare_clips(mel, recipe)
    assert clip.dtype == np.float32
    np.testing.assert_allclose(clip, MEL, rtol=tolerance)


def test_padding_beyond_lengths_is_not_looked_at(recipe):
    batch = np.stack([MEL, MEL - 1])
    batch[1, :, 5:] = np.nan
    first, second = prepare_clips(batch, recipe, lengths=[23, 5])
    np.testing.assert_array_equal(first, MEL)
    np.testing.assert_array_equal(second, MEL[:, :5] - 1)
    with pytest.raises(VocoderError, match="mel, item 1: frame 5 holds NaN"):
        prepare_clips(batch, recipe)


@pytest.mark.parametrize("lengths", [[23], [23, 24], [0, 1], [1.5, 2]])
def test_wrong_lengths_are_refused(recipe, lengths):
    with pytest.raises(VocoderError, match="from 1 to 23 for each of the 2 clips"):
        prepare_clips(np.stack([MEL, MEL]), recipe, lengths=lengths)


def test_layout_settles_a_square_mel(recipe):
    square = np.tile(MEL, 4)[:, :80]
    square = square[::-1].T.copy()  # whatever its content looks like
    np.testing.assert_array_equal(
        prepare_clips(square, recipe, layout="bands-first", mel_scale="as-is")[0], square
    )
    np.testing.assert_array_equal(
        prepare_clips(square.T, recipe, layout="frames-first", mel_scale="as-is")[0], square
    )


@pytest.mark.parametrize(
    ("mel", "options", "message"),
    [
        (MEL[:64], {}, r"\(64, 23\), but the model takes 80 bands"),
        (MEL, {"layout": "frames-first"}, "takes 80 bands"),
        (MEL[0], {}, "vocoder mel"),
        (MEL[:, :0], {}, "at least one frame"),
        (MEL.astype(int), {}, "holds floats"),
        (MEL.astype(complex), {}, "holds floats"),
        (MEL.astype(np.float64) * 1e300, {}, "frame 0 holds NaN or infinity"),
        (Tensor(MEL, device="meta"), {}, "cannot be read as an array"),
        ([MEL, MEL[:, :3]], {}, "one array"),
        (MEL, {"mel_scale": "linear"}, "not linear"),
        (MEL, {"mel_scale": "log2"}, "not a mel scale"),
        (MEL, {"layout": "rows"}, "not a layout"),
    ],
)
def test_mistakes_get_a_plain_message(recipe, mel, options, message):
    with pytest.raises(VocoderError, match=message):
        prepare_clips(mel, recipe, **options)


@pytest.mark.parametrize(("name", "own"), [("hifigan", "ln"), ("speecht5", "log10")])
@pytest.mark.parametrize("scale", ["ln", "log10", "db", "linear"])
def test_a_declared_scale_is_converted(recipes, name, own, scale):
    linear = np.exp(MEL)
    forms = {"ln": MEL, "log10": np.log10(linear), "db": 20 * np.log10(linear), "linear": linear}
    [clip] = prepare_clips(forms[scale], recipes[name], mel_scale=scale)
    assert clip.dtype == np.float32
    np.testing.assert_allclose(clip, forms[own], atol=1e-5)


@pytest.mark.parametrize(("scale", "silence"), [("linear", 0.0), ("db", -200.0)])
def test_conversion_applies_the_floor(recipe, scale, silence):
    [clip] = prepare_clips(np.full((80, 2), silence), recipe, mel_scale=scale)
    np.testing.assert_allclose(clip, np.log(1e-5), rtol=1e-6)


def test_as_is_skips_the_check(recipe):
    np.testing.assert_array_equal(prepare_clips(MEL * 9, recipe, mel_scale="as-is")[0], MEL * 9)


def test_frames_are_numbered_across_blocks(recipe):
    intake = Mels.of(recipe).feed(InputOptions())
    intake.accept(MEL, 0)
    assert intake.accept(MEL[:, :0], 23)["mel"].shape == (80, 0)
    with pytest.raises(VocoderError, match="frame 25 "):
        intake.accept(np.where(np.arange(23) == 2, -np.inf, MEL), 23)
