from unittest import mock

from vocoder import Vocoder, accelerate
from vocoder.common.arrays import snr


def assert_swaps(module, call, limit=70, **options):
    """Also that vocoder did the work."""
    expected, fast = call(module), accelerate(module, **{"device": "cpu"} | options)
    with mock.patch.object(Vocoder, "decode_into", autospec=True, side_effect=Vocoder.decode_into) as decode:
        assert_same(expected, call(fast), limit)
    assert decode.called and isinstance(fast, type(module))
    return fast


def assert_same(expected, audio, limit=70):
    assert (audio.shape, audio.dtype, audio.device) == (expected.shape, expected.dtype, expected.device)
    assert expected.float().std() > 1e-3 and snr(expected.float().numpy(), audio.float().numpy()) >= limit
