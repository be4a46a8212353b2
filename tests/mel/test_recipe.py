from dataclasses import replace

import pytest

from vocoder.errors import VocoderError


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("n_fft", 1 << 30),
        ("hop", 0),
        ("hop", 256.5),
        ("window", 2048),
        ("bands", "80"),
        ("fmin", 9000),
        ("floor", 0),
        ("scale", "bark"),
    ],
)
def test_values_out_of_range_are_refused_by_name(recipes, field, value):
    with pytest.raises(VocoderError, match=f"{field} is {value!r}"):
        replace(recipes["hifigan"], **{field: value})
