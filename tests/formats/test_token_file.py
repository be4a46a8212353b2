import re

import numpy as np
import pytest
from safetensors.numpy import save_file

from vocoder.errors import VocoderError
from vocoder.formats.token_file import read_tokens

TOKENS = np.arange(24).reshape(1, 2, 12) * 5  # as in tools/fixtures/files.py


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tokens_bare.pt", [TOKENS]),
        ("tokens_uint16.pt", [TOKENS[0, :, 1:]]),
        ("tokens_dict.pt", [TOKENS]),
        ("tokens_levels.pt", [TOKENS[:, 0, :count] for count in (2, 4, 8)]),
    ],
)
def test_pytorch_files(files, name, expected):
    found = read_tokens(files / name, None, len(expected))
    assert [array.tolist() for array in found] == [array.tolist() for array in expected]


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "u4", "i8"])
def test_numpy_and_safetensors_files(tmp_path, dtype):
    tokens = TOKENS.astype(dtype)
    np.save(tmp_path / "a.npy", np.asfortranarray(tokens))
    np.savez_compressed(tmp_path / "a.npz", codes=tokens, sample_rate=24_000, text="hello")
    save_file({"codes": tokens, "frames": np.array([12])}, tmp_path / "a.safetensors")
    for name in ("a.npy", "a.npz", "a.safetensors"):
        assert np.array_equal(read_tokens(tmp_path / name, None, 1), [TOKENS])


def test_a_key_picks_one_array_or_the_levels(tmp_path):
    np.savez(path := tmp_path / "a.npz", codes_10=[3, 3], codes_9=[2, 2], mask=[1, 1])
    assert np.array_equal(read_tokens(path, "mask", 1), [[1, 1]])
    assert np.array_equal(read_tokens(path, "codes", 2), [[2, 2], [3, 3]])
    for count in (1, 2):
        with pytest.raises(VocoderError, match=re.escape("codes_9 (2,), mask (2,)") + ".*--key"):
            read_tokens(path, None, count)


def test_a_mel_is_not_taken_for_tokens(files, tmp_path):
    with pytest.raises(VocoderError, match="takes integer tokens"):
        read_tokens(files / "mel_dict.pt", None, 1)
    np.savez(tmp_path / "a.npz", mel=np.zeros((80, 9)), length=[9])
    with pytest.raises(VocoderError, match="one array of tokens"):
        read_tokens(tmp_path / "a.npz", None, 1)


@pytest.mark.parametrize(
    ("name", "message"), [("a.dac", "a .dac file is not supported"), ("a.npy", "pickled")]
)
def test_pickled_arrays_are_refused(tmp_path, name, message):
    with (tmp_path / name).open("wb") as file:
        np.save(file, {"codes": TOKENS, "metadata": {"dac_version": "1.0.0"}})
    with pytest.raises(VocoderError, match=message):
        read_tokens(tmp_path / name, None, 1)


@pytest.mark.parametrize("name", ["tokens_uint16.pt", "tokens_dict.pt"])
def test_damage_gives_only_our_error(files, fuzz, name):
    fuzz((files / name).read_bytes(), lambda path: read_tokens(path, None, 1), rounds=200)
