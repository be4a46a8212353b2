import pickle
import re
import zipfile

import numpy as np
import pytest
from safetensors.numpy import save_file

from vocoder.errors import VocoderError
from vocoder.inputs import token_arrays

TOKENS = np.arange(24).reshape(1, 2, 12) * 5  # as in tools/fixtures/files.py


def read_tokens(*arguments):
    return token_arrays.read_tokens(*arguments).arrays


def pick_tokens(*arguments):
    return token_arrays.pick_tokens(*arguments).arrays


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
    np.savez(path := tmp_path / "a.npz", take_10=[3, 3], take_9=[2, 2], mask=[1, 1])
    assert np.array_equal(read_tokens(path, "mask", 1), [[1, 1]])
    assert np.array_equal(read_tokens(path, "take", 2), [[2, 2], [3, 3]])
    for count in (1, 2):
        with pytest.raises(VocoderError, match=re.escape("take_9 (2,), mask (2,)") + ".*--key"):
            read_tokens(path, None, count)


def test_an_array_is_chosen_only_beyond_doubt(tmp_path):
    np.savez(path := tmp_path / "a.npz", codes=TOKENS / 1, text_ids=[1, 2])
    assert read_tokens(path, None, 1)[0].dtype == float  # to be refused as such
    np.savez(path, codes_1=[3, 3], codes_0=[2], mask=[1, 1])
    assert [level.tolist() for level in read_tokens(path, None, 2)] == [[2], [3, 3]]
    np.savez(path, mine=TOKENS / 1, text_ids=[1, 2])
    assert read_tokens(path, "mine", 1)[0].dtype == float
    for arrays in ({"mine": TOKENS / 1}, {"mine": [{}]}, {"codes": TOKENS, "tokens": [1, 2]}):
        np.savez(path, text_ids=[1, 2], **arrays)
        with pytest.raises(VocoderError, match="--key"):
            read_tokens(path, None, 1)


@pytest.mark.parametrize("names", [["codes"], ["mine"], ["a", "b", "c"]])
def test_an_open_npz_is_read_as_its_file_is(tmp_path, names):
    np.savez(path := tmp_path / "a.npz", **dict.fromkeys(names, TOKENS), sr=8000, length=[12], text="hello")
    with np.load(path) as opened:
        for found in (pick_tokens(opened, len(names), "tokens"), read_tokens(path, None, len(names))):
            assert np.array_equal(found, [TOKENS] * len(names))


def test_a_list_of_rows_is_one_array(files):
    assert np.array_equal(read_tokens(files / "tokens_rows.pt", None, 1), TOKENS)
    assert np.array_equal(read_tokens(files / "tokens_rows.pt", "1", 1), TOKENS[:, 1])


@pytest.mark.parametrize("saved", [{"codes": TOKENS}, {"mine": TOKENS}, TOKENS.tolist()])
def test_only_tensors_are_read_from_pytorch_files(tmp_path, saved):
    with zipfile.ZipFile(path := tmp_path / "a.pt", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps(saved, 2))
    with pytest.raises(VocoderError, match="only tensors are read"):
        read_tokens(path, None, 1)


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
